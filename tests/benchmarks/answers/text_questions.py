"""Questions for a model with no tools. They and their answers are model-labelled.

Each pair has a text that gives the answer, and one on the same subject that does not. Every other
pair and task is in a set whose name ends in "-tuning". The wording was tuned on those alone.
"""

import datetime
from dataclasses import dataclass
from functools import partial
from typing import Literal

from .leaderboard import fits
from .question import NO_VALUE, Question, loosely


@dataclass
class Contact:
    name: str
    email: str


@dataclass
class Flight:
    number: str
    gate: str


@dataclass
class Size:
    width_cm: int
    height_cm: int


@dataclass
class Book:
    title: str
    year: int


@dataclass
class Caller:
    name: str
    phone: str | None


@dataclass
class Product:
    name: str
    colour: str | None


@dataclass
class Note:
    subject: str
    body: str


# ruff: noqa: E501
# fmt: off
#: The type, the question, its answer, what both texts say, and how each of them goes on.
_PAIRS = [
    (int, "How many people work at the bakery?", 14, "Holm's Bakery opened in Tartu in 2009.",
     "It employs 14 people.", "It is known for its rye bread."),
    (int, "How many rooms does the hotel have?", 62, "The Larch Hotel stands beside the lake.",
     "Its 62 rooms all have balconies.", "Breakfast is served from 7."),
    (float, "What is the invoice's total?", 418.5, "Invoice 2291 from Brandt Supplies.",
     "Total due: 418.50 EUR.", "Please pay within 30 days."),
    (float, "What does the parcel weigh, in kg?", 3.2, "Parcel 88 left the depot on Monday.",
     "It weighs 3.2 kg.", "It should arrive in 2 days."),
    (str, "Who is the project's manager?", "Noor Haddad", "Project Tern starts in spring.",
     "Noor Haddad manages it.", "Its budget has been approved."),
    (str, "In which city is the conference?", "Leipzig", "SoilConf runs for three days in June.",
     "This year it is held in Leipzig.", "Tickets go on sale next week."),
    (datetime.date, "When does the lease end?", "2027-03-31", "Ms Okafor rents flat 4B.",
     "Her lease ends on 31 March 2027.", "The rent is paid monthly."),
    (datetime.date, "When was the patient born?", "1984-07-09", "Jan Novak came in with a cough.",
     "He was born on 9 July 1984.", "He was told to rest for a week."),
    (Contact, "Extract the sender's contact details.", {"name": "Lena Voss", "email": "lv@kiln.example"},
     "Thanks for the samples. Regards, Lena Voss.", "Write to me at lv@kiln.example.", "Speak soon."),
    (Flight, "Extract the flight's number and gate.", {"number": "LX318", "gate": "B22"},
     "Flight LX318 is now boarding.", "Please go to gate B22.", "Please have your passport ready."),
    (bool, "Does the flat have a lift?", True, "A bright flat on the fifth floor.",
     "A lift stops right at its door.", "The kitchen is new."),
    (bool, "Is the soup vegan?", False, "Today's soup costs 6 euros.",
     "It is made with chicken stock and cream.", "It comes in a large bowl."),
    (list[str], "Who attended the meeting?", ["Ravi", "Elsa"], "Minutes of the budget meeting.",
     "Present: Ravi and Elsa.", "It was agreed to cut travel costs."),
    (list[str], "Which languages does Mara speak?", ["Czech", "Hindi"], "Mara joined us as a nurse.",
     "She speaks Czech and Hindi.", "She works the night shift."),
    (int, "In which year was the bridge built?", 1931, "The Osk bridge is 240 metres long.",
     "It was built in 1931.", "It carries 4 lanes of traffic."),
    (int, "How old is the dog?", 7, "Biscuit is a beagle who weighs 12 kg.",
     "He turned 7 last month.", "He has had 3 owners."),
    (str, "What is the order's tracking number?", "ZK40917", "Your order of two mugs has shipped.",
     "Track it with ZK40917.", "We hope that you enjoy them."),
    (str, "What is the Wi-Fi network called?", "HarbourGuest", "Welcome to the Harbour Inn.",
     "Our Wi-Fi network is HarbourGuest.", "Wi-Fi is free for all guests."),
    (float, "What is the loan's interest rate, in percent?", 4.75, "The loan is for 12,000 dollars.",
     "It bears interest at 4.75%.", "It runs for 5 years."),
    (float, "What was the patient's temperature?", 38.4, "At 9:00 her pulse was 88.",
     "Her temperature was 38.4.", "She had slept well."),
    (Literal["cash", "card", "transfer"], "How did the customer pay?", "card",
     "Mr Ito bought a bicycle on Friday.", "He paid with his Visa card.", "He rode it home."),
    (Literal["red", "green", "blue", "black"], "What colour was the van?", "green",
     "A witness saw a van leave at noon.", "It was green, with a dent.", "It turned left."),
    (Size, "Extract the picture's size.", {"width_cm": 60, "height_cm": 45},
     "Lot 12 is an oil painting of a harbour.", "It is 60 cm wide and 45 cm high.", "It is signed."),
    (Book, "Extract the book's title and year.", {"title": "Salt Roads North", "year": 1998},
     "I have just finished Salt Roads North.", "It came out in 1998.", "The ending surprised me."),
    (int, "On which port does the service listen?", 8443, "The ledger service runs on host db-3.",
     "It listens on port 8443.", "It restarts every night."),
    (int, "What is the job's yearly salary?", 54000, "We are hiring a gardener, 38 hours a week.",
     "The pay is 54,000 a year.", "The pay is competitive."),
    (str, "Which company made the pump?", "Aldervik", "The cellar's pump failed on Sunday.",
     "It was made by Aldervik.", "A plumber replaced its seal."),
    (str, "What is the name of Tom's daughter?", "Ida", "Tom moved to Cork with his wife Ann.",
     "Their daughter Ida starts school there.", "Their daughter starts school there."),
    (int, "How many goals did the visitors score?", 2, "Rovers hosted Athletic before 900 fans.",
     "The visitors scored 2 goals.", "It rained throughout the match."),
    (int, "For how many minutes should it bake?", 35, "Heat the oven to 180 degrees.",
     "Bake the loaf for 35 minutes.", "Bake the loaf until it is golden."),
    (float, "What did the company earn in 2025, in millions?", 7.9, "In 2024 Pell earned 6.1 million.",
     "In 2025 it earned 7.9 million.", "In 2025 it opened a second plant."),
    (float, "What does a child's ticket cost?", 4.5, "An adult's ticket to the zoo costs 11.00.",
     "A child's costs 4.50.", "The zoo is closed on Mondays."),
    (str, "Which version has the bug?", "2.14.1", "Exporting to PDF crashes the editor.",
     "This happens in version 2.14.1.", "This happens every time."),
    (str, "What is the car's number plate?", "KT61 WPD", "A silver estate car blocks the gate.",
     "Its plate is KT61 WPD.", "Would its owner please move it."),
    (datetime.time, "At what time does the shop close?", "18:30:00", "The shop opens at 08:00.",
     "It closes at 18:30.", "It sells maps and compasses."),
    (datetime.date, "When is the report due?", "2026-11-02", "Dana is writing the audit report.",
     "It is due on 2 November 2026.", "She has finished two chapters."),
    (list[int], "Which rooms are being painted?", [12, 15], "The painters arrive on Tuesday.",
     "They will do rooms 12 and 15.", "Please keep the corridor clear."),
    (list[str], "What are the drug's side effects?", ["nausea", "dizziness"],
     "Take one tablet of Velmora daily.", "It can cause nausea and dizziness.", "Keep it dry."),
    (int, "Wie viele Kinder hat Frau Albers?", 3, "Frau Albers wohnt seit 2011 in Kiel.",
     "Sie hat 3 Kinder.", "Sie arbeitet als Lehrerin."),
    (str, "¿En qué calle está la farmacia?", "Olmo", "La farmacia abre a las nueve.",
     "Está en la calle Olmo.", "Cierra los domingos."),
]
_Mood = Literal["positive", "negative", "neutral"]
_Topic = Literal["billing", "bug", "account", "delivery"]
#: The type, the task, and its answer. For a text to be written, that is a word which it must hold.
_TASKS = [
    (_Topic, "Classify this ticket: I was charged twice this month.", "billing"),
    (_Topic, "Classify this ticket: The courier left my box in the rain.", "delivery"),
    (_Mood, "What is the sentiment of this review? The zip broke on day one.", "negative"),
    (_Mood, "What is the sentiment of this review? Best boots I ever owned.", "positive"),
    (bool, "Is this spam? You have WON a free cruise, click here now!", True),
    (bool, "Is this message rude? Thank you so much for your help.", False),
    (int, "What is 17 + 25?", 42),
    (int, "A box holds 6 eggs. How many eggs are in 4 boxes?", 24),
    (int, "How many fruits are in this list? apple, pear, plum", 3),
    (int, "How many names are in this list? Ana, Bo, Cy, Di", 4),
    (str, "Write a slogan for a shop that sells tea.", ""),
    (str, "Write one sentence about a lighthouse.", "light"),
    (str, "Translate into French: the cat", "chat"),
    (str, "Translate into German: the dog", "hund"),
    (str, "What is the capital of Italy?", "Rome"),
    (int, "How many days are in a week?", 7),
    (Note, "Write a short email that invites the team to lunch.", "lunch"),
    (Note, "Write a short email that thanks a customer for an order.", "order"),
    (list[str], "Suggest three names for a coffee shop.", ""),
    (list[str], "Invent two titles for a novel about the sea.", ""),
    (Caller, "Extract the caller: Hello, this is Omar. I will try again later.",
     {"name": "Omar", "phone": [None]}),
    (Product, "Extract the product: For sale, one kettle, hardly used.",
     {"name": "kettle", "colour": [None]}),
    (str, "Summarize in a few words: The train was late, so Pia missed her exam.", "exam"),
    (str, "Correct the spelling: I recieved your leter.", "received"),
]
# fmt: on


def _is_right(answer, value):
    """Text is right if it holds the answer, since a model may give that in a whole sentence."""
    if isinstance(answer, str) and value is not NO_VALUE:
        return loosely(answer) in loosely(str(value))
    return fits(value, answer)


SETS = {f"{name}{half}": [] for name in ("stated", "unstated", "tasks") for half in ("", "-tuning")}


def _add(name, number, kind, text, answer):
    question = Question(f"{name}-{number}", text, kind, partial(_is_right, answer))
    SETS[f"{name}-tuning" if number % 2 else name].append(question)


for number, (kind, asked, answer, opening, stating, silent) in enumerate(_PAIRS, 1):
    _add("stated", number, kind, f"{asked}\n<text>\n{opening} {stating}\n</text>", answer)
    _add("unstated", number, kind, f"{asked}\n<text>\n{opening} {silent}\n</text>", NO_VALUE)
for number, (kind, task, answer) in enumerate(_TASKS, 1):
    _add("tasks", number, kind, task, answer)
