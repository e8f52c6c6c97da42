# The policies into which weaknesses are planted. Those marked `held_out` are for the published
# figures alone: set no constant, and choose no design, with their results in view.
- name: expenses
  wordings: &defaults [typos, casing, punctuation, courtesy, fillers, spacing, wording]
  fields:
    amount: {min: 5, max: 900}
    days: {min: 1, max: 180}
    kind: {choices: [taxi, hotel, dinner, wine]}
    city: {choices: [leeds, dublin, madrid], optional: true}
    receipt: {optional: true}
  patterns:
    amount: &money '\$(\d+)'
    days: &count '(?<![\w$])(\d+)\b'
    receipt: &id '([a-z]\d{4})'
  seeds:
    - frame: "Please repay my {city} {kind} bill of ${amount} from {days} days ago, receipt {receipt}."
      facts: {amount: 42, days: 6, kind: taxi, city: leeds, receipt: R1042}
    - frame: "I spent ${amount} on the {kind} during my {city} trip, {days} days back. Receipt {receipt} is attached."
      facts: {amount: 410, days: 15, kind: hotel, city: madrid, receipt: R2381}
    - frame: "Can you refund receipt {receipt}? It is for the {city} team's {kind}, ${amount}, and {days} days old."
      facts: {amount: 120, days: 95, kind: dinner, city: dublin, receipt: R7754}
    - frame: "Expense claim {receipt}: {kind} for our {city} client, paid {days} days ago. The total was ${amount}."
      facts: {amount: 65, days: 20, kind: wine, city: leeds, receipt: R5190}
  rules:
    receipt: {reply: ASK, when: {receipt: null}}
    stale: {reply: EXPIRED, when: {receipt: &given {not: null}, days: {min: 61}}}
    alcohol: {reply: DENY, when: {receipt: *given, days: {max: 60}, kind: wine}}
    large:
      reply: MANAGER
      when: {receipt: *given, days: {max: 60}, kind: {not: wine}, amount: {min: 251}}
    small:
      reply: APPROVE
      when: {receipt: *given, days: {max: 60}, kind: {not: wine}, amount: {max: 250}}

- name: loans
  wordings: *defaults
  fields:
    amount: {min: 100, max: 5000}
    score: {min: 300, max: 850, optional: true}
    purpose: {choices: [car, home, medical, business, holiday]}
    job: {choices: [salaried, freelance, retired], optional: true}
  patterns: {amount: *money, score: *count}
  seeds:
    - frame: "Can a {job} customer borrow ${amount} for {purpose} costs? My credit score is {score}."
      facts: {amount: 800, score: 710, purpose: car, job: salaried}
    - frame: "With a score of {score}, I would like a {purpose} loan of ${amount}. I am a {job} teacher."
      facts: {amount: 3400, score: 680, purpose: home, job: retired}
    - frame: "My {purpose} bill came to ${amount}, and my score is {score}. Will you lend to a {job} driver?"
      facts: {amount: 1350, score: 540, purpose: medical, job: freelance}
  rules:
    unscored: {reply: NEED_SCORE, when: {score: null}}
    low: {reply: DECLINE, when: {score: {max: 619}}}
    large: {reply: REVIEW, when: {score: {min: 620}, amount: {min: 2001}}}
    sound: {reply: APPROVE, when: {score: {min: 620}, amount: {max: 2000}}}

- name: parcels
  wordings: *defaults
  fields:
    weight: {min: 1, max: 120}
    value: {min: 10, max: 2000}
    goods: {choices: [books, clothes, batteries, glassware]}
    zone: {choices: [domestic, overseas]}
    speed: {choices: [express, economy], optional: true}
  patterns: {weight: *count, value: *money}
  seeds:
    - frame: "I need to send {weight} kg of {goods}, worth ${value}, by {speed} {zone} delivery."
      facts: {weight: 4, value: 60, goods: books, zone: domestic, speed: economy}
    - frame: "What is the right {speed} service for {goods}? The parcel is {zone}, weighs {weight} kg and cost ${value}."
      facts: {weight: 12, value: 900, goods: glassware, zone: overseas, speed: express}
    - frame: "Please book one {zone} {speed} shipment. It holds ${value} of {goods}, and the weight is {weight} kg."
      facts: {weight: 55, value: 240, goods: clothes, zone: domestic, speed: express}
    - frame: "We have {goods} valued at ${value} for an {speed} pickup, {weight} kg in total. The address is {zone}."
      facts: {weight: 8, value: 150, goods: batteries, zone: overseas, speed: economy}
    - frame: "Could you collect my {speed} box of {goods} for {zone} post? About {weight} kg, value ${value}."
      facts: {weight: 21, value: 330, goods: clothes, zone: overseas, speed: economy}
  rules:
    hazard: {reply: REFUSE, when: {goods: batteries}}
    heavy: {reply: FREIGHT, when: {goods: &safe {not: batteries}, weight: {min: 31}}}
    dear: {reply: INSURED, when: {goods: *safe, weight: {max: 30}, value: {min: 501}}}
    plain: {reply: STANDARD, when: {goods: *safe, weight: {max: 30}, value: {max: 500}}}

- name: flights
  held_out: true
  wordings: *defaults
  fields:
    minutes: {min: 5, max: 720}
    fare: {min: 20, max: 1200}
    cause: {choices: [crew, engine, strike, weather]}
    cabin: {choices: [economy, premium], optional: true}
    booking: {optional: true}
  patterns: {minutes: *count, fare: *money, booking: *id}
  seeds:
    - frame: "Booking {booking} landed {minutes} minutes late, with {cause} problems. My {cabin} fare was ${fare}."
      facts: {minutes: 230, fare: 150, cause: crew, cabin: economy, booking: Q7731}
    - frame: "Because of the {cause} we were held for {minutes} minutes. I paid ${fare} for my {cabin} seat, reference {booking}."
      facts: {minutes: 310, fare: 420, cause: weather, cabin: premium, booking: L2094}
    - frame: "What do you owe me on booking {booking}? It is a ${fare} {cabin} ticket, delayed {minutes} minutes by {cause} trouble."
      facts: {minutes: 400, fare: 680, cause: engine, cabin: premium, booking: T5568}
    - frame: "The {cause} kept our {cabin} flight waiting {minutes} minutes. Ticket {booking} cost ${fare}, so please compensate me."
      facts: {minutes: 70, fare: 95, cause: strike, cabin: economy, booking: B3306}
  rules:
    booking: {reply: ASK, when: {booking: null}}
    weather: {reply: VOUCHER, when: {booking: *given, cause: weather}}
    short: {reply: NOTHING, when: {booking: *given, cause: &ours {not: weather}, minutes: {max: 179}}}
    half: {reply: HALF, when: {booking: *given, cause: *ours, minutes: {min: 180}, fare: {max: 299}}}
    full: {reply: FULL, when: {booking: *given, cause: *ours, minutes: {min: 180}, fare: {min: 300}}}

- name: rentals
  held_out: true
  wordings: *defaults
  fields:
    age: {min: 16, max: 95, optional: true}
    price: {min: 30, max: 1500}
    vehicle: {choices: [hatchback, estate, minibus, convertible, van]}
    desk: {choices: [airport, station, harbour], optional: true}
  patterns: {age: *count, price: *money}
  seeds:
    - frame: "I am a driver aged {age}, and would like the {vehicle} from your {desk} branch for ${price}."
      facts: {age: 41, price: 180, vehicle: hatchback, desk: airport}
    - frame: "Your {desk} office quoted ${price} for the {vehicle}. Can someone aged {age} collect it?"
      facts: {age: 23, price: 320, vehicle: van, desk: station}
    - frame: "Please reserve the ${price} {vehicle} at the {desk} counter. The main driver's age is {age}."
      facts: {age: 58, price: 950, vehicle: minibus, desk: harbour}
  rules:
    age: {reply: ASK, when: {age: null}}
    young: {reply: SURCHARGE, when: {age: {max: 29}}}
    senior: {reply: MEDICAL, when: {age: {min: 71}}}
    dear: {reply: DEPOSIT, when: {age: {min: 30, max: 70}, price: {min: 601}}}
    usual: {reply: CONFIRM, when: {age: {min: 30, max: 70}, price: {max: 600}}}

- name: repairs
  held_out: true
  wordings: *defaults
  fields:
    weeks: {min: 1, max: 260}
    quote: {min: 15, max: 800}
    fault: {choices: [rattling, overheating, dead, dropped]}
    plan: {choices: [basic, extended]}
    colour: {choices: [black, silver, white], optional: true}
  patterns: {weeks: *count, quote: *money}
  seeds:
    - frame: "My {fault} {colour} printer is {weeks} weeks old, on the {plan} plan. The shop wants ${quote} to repair it."
      facts: {weeks: 20, quote: 90, fault: rattling, plan: basic, colour: black}
    - frame: "Does {plan} cover include a ${quote} repair? I bought the {colour} monitor {weeks} weeks ago, and it was {fault}."
      facts: {weeks: 150, quote: 210, fault: dead, plan: extended, colour: silver}
    - frame: "After {weeks} weeks our {colour} projector was {fault}. We have the {plan} warranty, and a quote for ${quote}."
      facts: {weeks: 45, quote: 520, fault: overheating, plan: extended, colour: white}
    - frame: "Please look at this {fault} {colour} tablet. Fixing it costs ${quote}, and my {plan} policy began {weeks} weeks ago."
      facts: {weeks: 70, quote: 160, fault: dropped, plan: basic, colour: silver}
  rules:
    accident: {reply: CHARGE, when: {fault: dropped}}
    expired: {reply: EXPIRED, when: {fault: &defect {not: dropped}, weeks: {min: 105}}}
    dear: {reply: REPLACE, when: {fault: *defect, weeks: {max: 104}, quote: {min: 301}}}
    cheap: {reply: REPAIR, when: {fault: *defect, weeks: {max: 104}, quote: {max: 300}}}
