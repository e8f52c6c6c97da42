"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const said = document.getElementById("said");
const undo = document.getElementById("undo");

// The token leaves the address at once, so that a copied link cannot write.
const address = new URL(location);
if (address.searchParams.has("token")) {
  localStorage.token = address.searchParams.get("token");
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

// Each tab undoes its own actions, the latest first.
const receipts = JSON.parse(sessionStorage.receipts || "[]");
undo.hidden = !receipts.length;

const current = () => document.activeElement.closest("[data-item]");
const nameOf = (item) => item?.querySelector("[data-given]")?.dataset.given ?? item?.querySelector("a")?.href;

function focus(item) {
  const link = item?.querySelector("a");
  if (item && !link) item.tabIndex = -1;
  (link ?? item)?.focus();
}

// Whatever is focused, open or being typed stays so. An item that has gone passes its focus to none:
// a key must never act on a bug that the reader did not choose.
async function refresh() {
  const answer = await fetch(location);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
  const main = document.querySelector("main");
  if (main.matches(":has(input:focus, select:focus)") || !getSelection().isCollapsed) return false;
  const focused = nameOf(current());
  const typed = all("[name=reason]").map((input) => [nameOf(input.closest("[data-item]")), input.value]);
  for (const each of all("details[id]", fresh)) each.open = document.getElementById(each.id)?.open ?? each.open;
  main.replaceWith(fresh);
  const find = (name) => name && all("[data-item]").find((item) => nameOf(item) === name);
  for (const [name, text] of typed) for (const input of all("[name=reason]", find(name) || undo)) input.value = text;
  if (focused) focus(find(focused));
  return true;
}

async function post(action, given) {
  const body = JSON.stringify({ run: document.body.dataset.run, ...given });
  let ok = false;
  let done = { said: "The viewer has stopped, so nothing was written." };
  try {
    const answer = await fetch(`/${action}`, { method: "POST", headers: { "x-token": localStorage.token ?? "" }, body });
    [ok, done] = [answer.ok, await answer.json()];
    await refresh();
  } catch {}
  if (done.receipt) receipts.push(done.receipt);
  sessionStorage.receipts = JSON.stringify(receipts);
  undo.hidden = !receipts.length;
  said.textContent = done.said;
  said.className = ok ? "" : "refused";
}

let writing = Promise.resolve();
addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action], #undo");
  if (button === undo) writing = writing.then(() => receipts.length && post("undo", { receipt: receipts.pop() }));
  else if (button) {
    const given = JSON.parse(button.dataset.given);
    if (button.dataset.action === "dismiss") given.reason = button.parentNode.querySelector("input").value;
    writing = writing.then(() => post(button.dataset.action, given));
  }
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input, select")) {
    if (target.name !== "reason" || !["Enter", "Escape"].includes(key)) return;
    event.preventDefault();
    if (key === "Enter") target.parentNode.querySelector("[data-action=dismiss]").click();
    return focus(current());
  }
  const items = all("[data-item]");
  if (key === "j" || key === "k") {
    const at = items.indexOf(current());
    return focus(items[at < 0 ? 0 : at + (key === "j" ? 1 : -1)]);
  }
  const keyed = (within) => all("[data-key]", within).filter((each) => each.dataset.key === key && !each.hidden);
  const [own] = current() ? keyed(current()) : [];
  const anywhere = keyed(document).filter((each) => !each.closest("[data-item]"));
  if (!event.repeat) (own ?? anywhere[0])?.click();
});

focus(document.querySelector("[data-first]") ?? (location.pathname === "/bug" ? all("[data-item]")[0] : null));

(async function watch(seen) {
  try {
    const version = await (await fetch("/version")).text();
    if (version === seen || (await refresh())) seen = version;
  } catch {}
  setTimeout(watch, 1000, seen);
})(document.body.dataset.version);
