# The assistant's knowledge: each topic, ways to ask about it, and the answer. The bank is made up.
lost_card:
  ask:
    - I lost my card
    - My card was stolen
    - How do I report a missing card?
    - Someone took my wallet
    - I can't find my debit card
  answer: Freeze the card in the app under Cards, then tap Report lost or stolen. We replace it free.
card_delivery:
  ask:
    - When will my new card arrive?
    - My card has not come in the post
    - How long does card delivery take?
    - Track the card I ordered
  answer: New cards arrive within 5 working days. You can track yours under Cards.
card_activation:
  ask:
    - How do I activate my card?
    - Start using my new card
    - Card activation is not working
  answer: Open Cards, tap Activate and enter the last four digits of the card.
card_declined:
  ask:
    - Why was my card declined?
    - My card payment was refused in a shop
    - My card is not working at the till
  answer: The app shows the reason beside each declined payment. Most often the card is frozen or the balance is too low.
pin:
  ask:
    - I forgot my PIN
    - How do I change my PIN?
    - My PIN is blocked
    - Where can I see my card PIN?
  answer: See your PIN under Cards, or change or unblock it at any of our cash machines.
password:
  ask:
    - I forgot my password
    - How do I reset my password?
    - I can't log in to the app
    - I am locked out of online banking
  answer: Tap Forgot password on the sign-in screen and we will text you a reset link.
dispute:
  ask:
    - There is a payment I don't recognise
    - I was charged twice
    - How do I dispute a transaction?
    - Unauthorised charge on my account
    - Report fraud
  answer: Open the payment and tap Dispute. We reply within 10 working days.
refund:
  ask:
    - Where is my refund?
    - How long does a refund take?
    - The shop refunded me but the money is not there
    - I returned an item
  answer: A shop's refund reaches your account within 7 working days.
transfer_time:
  ask:
    - How long does a transfer take?
    - My transfer has not arrived
    - When will the money I sent get there?
    - Why is my transfer pending?
  answer: Transfers within the country usually arrive in seconds, and always within 2 hours.
cancel_transfer:
  ask:
    - Can I cancel a transfer?
    - I sent money to the wrong account
    - Reverse a payment I made by mistake
    - Stop a scheduled transfer
  answer: You can cancel a scheduled transfer under Payments. If it has gone, tap Sent by mistake and we will ask for it back.
international_transfer:
  ask:
    - How do I send money abroad?
    - What is the fee for an international transfer?
    - Pay someone in another country
    - Do I need an IBAN or SWIFT code?
  answer: International transfers cost $5 and take up to 3 working days. You need the recipient's IBAN.
card_abroad:
  ask:
    - Can I use my card abroad?
    - Are there fees for paying in a foreign currency?
    - I am travelling on holiday
    - What exchange rate do you use?
  answer: Your card works abroad, at the card network's exchange rate plus 1%.
cash_limit:
  ask:
    - How much cash can I withdraw?
    - What is the daily ATM limit?
    - Raise my withdrawal limit
    - Taking money out of a cash machine
  answer: You can withdraw up to $400 a day. Change the limit under Cards.
overdraft:
  ask:
    - How much does an overdraft cost?
    - Can I get an overdraft?
    - What happens if I am overdrawn?
    - My balance is below zero
  answer: An arranged overdraft costs 19% a year on what you use, with no other fees.
savings_rate:
  ask:
    - What is the interest rate on savings?
    - How much does the savings account pay?
    - When is interest paid?
  answer: Savings earn 3.1% a year, paid monthly.
open_account:
  ask:
    - How do I open an account?
    - What documents do I need to join?
    - I want to become a customer
    - Apply for a joint account
  answer: Apply in the app with photo ID and proof of address. It takes about 10 minutes.
close_account:
  ask:
    - How do I close my account?
    - I want to leave the bank
    - Delete my account
    - Switch to another bank
  answer: Move your balance out, then choose Close account under Settings.
personal_details:
  ask:
    - How do I change my address?
    - Update my phone number or email
    - I have moved house
    - Change my name
  answer: Edit your details under Settings, then Profile.
statements:
  ask:
    - Where can I download a statement?
    - I need my transaction history
    - Can I get paper statements?
  answer: Statements for the last 7 years are under Account, then Documents.
opening_hours:
  ask:
    - What are your opening hours?
    - When is the branch open?
    - What time do you close?
    - Are you open at the weekend?
  answer: Branches open 9 to 5 on weekdays and 9 to 1 on Saturdays.
early_repayment:
  ask:
    - Can I pay off my loan early?
    - Is there a penalty for overpaying a loan?
    - Settle my loan
  answer: You can repay a loan early, in part or in full, with no fee.
loan_quote:
  ask:
    - How much would a loan cost each month?
    - I want to borrow money
    - What are the monthly repayments?
    - Get a loan quote
  answer: Tell me the amount and the term, such as $5,000 over 3 years, and I will work out the payment.
