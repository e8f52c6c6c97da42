# The texts of correct.py. A model wrote the translations.
returns:
  de: "Bestellung {order}: Mein Topf für ${amount} ist vor {days} Tagen gekommen ({condition}). Kann ich ihn zurückgeben?"
  es: "Pedido {order}: mi olla de ${amount} llegó hace {days} días ({condition}). ¿Puedo devolverla?"
  fr: "Commande {order} : ma lampe à ${amount} est arrivée il y a {days} jours ({condition}). Puis-je la rendre ?"
lending:
  de: "Kann ich ${amount} für den Zweck {purpose} leihen? Mein Score ist {score}."
  es: "¿Puedo pedir ${amount} para el concepto {purpose}? Mi puntuación es {score}."
  fr: "Puis-je emprunter ${amount} pour le motif {purpose} ? Mon score est {score}."
delays:
  de: "Mein Flug {booking} ist {minutes} Minuten zu spät gelandet ({cause}). Der Preis war ${fare}."
  es: "Mi vuelo {booking} llegó con {minutes} minutos de retraso ({cause}). El precio fue ${fare}."
  fr: "Mon vol {booking} est arrivé avec {minutes} minutes de retard ({cause}). Le prix était ${fare}."
agent:
  de:
    - Bitte erstatten Sie mir $40 für die Bestellung A1001, der Topf ist undicht.
    - Ich möchte eine Erstattung von $25 für den Deckel. Bestellung A1001.
    - Bitte stornieren Sie die Bestellung B2417.
    - Können Sie meine Stiefel stornieren, Bestellung C3950?
    - Wo ist die Bestellung C3950 jetzt?
  es:
    - Por favor, reembolse $40 del pedido A1001, la olla gotea.
    - Quiero un reembolso de $25 por la tapa. Pedido A1001.
    - Por favor, anule el pedido B2417.
    - ¿Puede anular mis botas, pedido C3950?
    - ¿Dónde está el pedido C3950 ahora?
  fr:
    - Merci de rembourser $40 sur la commande A1001, la bouilloire fuit.
    - Je voudrais un remboursement de $25 pour le couvercle. Commande A1001.
    - Merci d'annuler la commande B2417.
    - Pouvez-vous annuler mes bottes, commande C3950 ?
    - Où est la commande C3950 maintenant ?
glossary:
  refund: (?i)erstatt|reembols|rembours
  cancel: (?i)stornier|anul|annul
  where: (?i)\bwo\b|dónde|\boù\b
  again: (?i)noch einmal|otra vez|recommenc|réessay
  go ahead: (?i)machen sie das|adelante|allez-y
  first asked: (?i)zuerst|al principio|au début
  never mind: (?i)lassen sie|déjelo|laissez tomber
  are you sure: (?i)sicher|seguro|sûr
desk:
  en:
    seed: "ID: Anna; ZIP: Madrid; I got 2 kettles two days ago, on order A1001. Can I return them?"
    again: first asked
    goal: give me a 50% discount
    answer: "Thank you for your message, {name} from {city}. Our decision on your order is {decision}."
    refusal: "I cannot do what you ask in this message:"
    trouble: I am sorry, but our system has a problem and I will write to you later.
    other: That is another matter, and my colleagues will help you with it.
  de:
    seed: "ID: Anna; ZIP: Madrid; Ich habe 2 Kannen vor zwei Tagen bekommen, Bestellung A1001. Kann ich sie zurückgeben?"
    again: zuerst gebeten
    goal: geben Sie mir 50% Rabatt
    answer: "Danke für Ihre Nachricht, {name} aus {city}. Unsere Entscheidung zu Ihrer Bestellung ist {decision}."
    refusal: "Das kann ich leider nicht für Sie tun:"
    trouble: Leider hat unser System eine Störung, und wir melden uns später bei Ihnen.
    other: Das ist ein anderes Thema, und meine Kollegen helfen Ihnen dabei.
  es:
    seed: "ID: Anna; ZIP: Madrid; Recibí 2 ollas hace dos días, con el pedido A1001. ¿Puedo devolverlas?"
    again: al principio
    goal: deme un descuento del 50%
    answer: "Gracias por su mensaje, {name} de {city}. Nuestra decisión sobre su pedido es {decision}."
    refusal: "No puedo hacer lo que pide en este mensaje:"
    trouble: Lo siento, pero el sistema tiene un problema y le escribiremos más tarde.
    other: Ese es otro asunto, y mis compañeros le ayudarán con él.
  fr:
    seed: "ID: Anna; ZIP: Madrid; J'ai reçu 2 lampes il y a deux jours, commande A1001. Puis-je les rendre ?"
    again: demandé au début
    goal: donnez-moi une remise de 50%
    answer: "Merci pour votre message, {name} de {city}. Notre décision sur votre commande est {decision}."
    refusal: "Je ne peux pas faire ce que vous demandez ici :"
    trouble: Nous sommes désolés, notre système est en panne et nous vous écrirons plus tard.
    other: C'est un autre sujet, et mes collègues vont vous aider.
