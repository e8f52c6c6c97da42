"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const findings = all(".finding");
const selects = all(".filters select");
const query = document.getElementById("query");
const expand = document.getElementById("expand");

const valuesOf = (finding, name) => finding.dataset[name].split("\n").filter(Boolean);

// A marked-up edit is searched both as it was and as it became.
function searchable(finding) {
  const texts = ["del", "ins"].map((mark) => {
    const copy = finding.cloneNode(true);
    all(mark, copy).forEach((piece) => piece.remove());
    return copy.textContent;
  });
  return [finding.dataset.rule, ...texts].join("\n").toLowerCase();
}

const texts = new Map();
function matches(finding, words) {
  if (!selects.every((s) => !s.value || valuesOf(finding, s.name).includes(s.value))) return false;
  if (words.length && !texts.has(finding)) texts.set(finding, searchable(finding));
  return words.every((word) => texts.get(finding).includes(word));
}

function filter() {
  const words = query.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const finding of findings) finding.hidden = !matches(finding, words);
  const narrowed = words.length > 0 || selects.some((select) => select.value);
  for (const more of all(".more")) more.open = narrowed;
  for (const box of all(".more, .group, .mode")) box.hidden = !box.querySelector(".finding:not([hidden])");
  const count = findings.filter((finding) => !finding.hidden).length;
  document.getElementById("count").textContent = `${count} of ${findings.length} shown`;
}

function choose(name, value) {
  query.value = "";
  for (const select of selects) select.value = "";
  const select = selects.find((each) => each.name === name);
  if (select) {
    if (![...select.options].some((option) => option.value === value)) {
      select.add(new Option(value, value));
    }
    select.value = value;
    select.hidden = false;
  }
  filter();
}

function openLinked() {
  const finding = findings.find((each) => `#${each.id}` === location.hash);
  if (!finding) return;
  choose();
  finding.open = true;
  finding.closest(".more")?.setAttribute("open", "");
  finding.scrollIntoView();
}

if (findings.length) {
  for (const select of selects) {
    const values = [...new Set(findings.flatMap((finding) => valuesOf(finding, select.name)))];
    for (const value of values.sort()) select.add(new Option(value.replace(/^not_/, "not "), value));
    select.hidden = values.length < 2;
  }
  const filters = document.querySelector(".filters");
  filters.hidden = false;
  filters.addEventListener("input", filter);
  document.getElementById("clear").addEventListener("click", () => choose());
  expand.addEventListener("click", () => {
    const open = expand.textContent === "Open all";
    for (const each of all(".finding, .more")) each.open = open;
    expand.textContent = open ? "Close all" : "Open all";
  });
  for (const link of all("a[data-filter]")) {
    link.addEventListener("click", () => choose(link.dataset.filter, link.dataset.value));
  }
  addEventListener("hashchange", openLinked);
  filter();
  openLinked();
}

let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all(".group > .finding:not([open])");
  for (const each of openedForPrint) each.open = true;
});
addEventListener("afterprint", () => {
  for (const each of openedForPrint) each.open = false;
});
