"""Questions that were written for this benchmark. They and their answers are model-labelled.

The facts are made up, so that a model can learn them only from the tools.
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from .leaderboard import fits
from .question import NO_VALUE, Question

STOCK = {"K-204": 37, "M-118": 0, "T-950": 412, "B-031": 9}
PARCELS = {
    "PX4471": "delivered on 3 May, left with a neighbour in Ghent",
    "PX9020": "in transit, last scanned in Lyon",
    "PX1306": "returned to the sender's depot in Porto",
    "PX7755": "in transit, held at customs in Basel",
}
BOOKINGS = {"Cedar": ["09:00", "14:00"], "Maple": [], "Birch": ["11:00"], "Alder": ["16:00"]}
TEAMS = {
    "payments": ["Ines", "Tomas"],
    "search": ["Wei", "Amara", "Jonas"],
    "mobile": ["Priya"],
    "design": ["Olu", "Marta"],
}
OWNERS = {"INV-17": "C-88", "INV-42": "C-13", "INV-63": "C-51", "INV-90": "C-27"}
COUNTRIES = {"C-88": "Norway", "C-13": "Chile", "C-51": "Kenya", "C-27": "Japan"}
PRICES = {"lamp": 24.5, "stool": 31.0, "kettle": 18.25, "rug": 79.9}
LOANS = {"L-301": 12, "L-544": 3, "L-870": 0, "L-129": 45}
FERRIES = {
    "Skarra": "leaves at 14:20 from pier 3",
    "Holm": "leaves at 09:05 from pier 1",
    "Tindra": "leaves at 17:45 from pier 2",
    "Vessa": "leaves at 11:30 from pier 4",
}
ALLERGENS = {
    "Sunrise Bowl": ["sesame", "soy"],
    "Harbour Pie": ["fish", "milk", "gluten"],
    "Green Plate": ["celery"],
    "Red Stew": ["mustard"],
}
HOSTS = {"web-7": "Farid", "db-2": "Ulla", "mail-1": "Kenji", "ci-4": "Bea"}
TRAILS = {"Fox Ridge": 8.4, "Mill Loop": 3.5, "Owl Pass": 12.0, "Long Moor": 21.7}

PLANTS = {"fern": 4, "cactus": 21, "basil": 2, "orchid": 9}
FLIGHTS = {
    "QL210": "boards at gate B7, running 25 minutes late",
    "QL884": "boards at gate A2, running 0 minutes late",
    "QL377": "boards at gate C15, running 70 minutes late",
    "QL509": "boards at gate D4, running 10 minutes late",
}
COURSES = {
    "Pottery": ["Monday", "Thursday"],
    "Welding": ["Saturday"],
    "Italian": ["Tuesday", "Wednesday", "Friday"],
    "Chess": ["Sunday", "Monday"],
}
METERS = {"E-12": 1480.5, "E-47": 96.25, "E-63": 702.0, "E-80": 3311.75}
BADGES = {
    "7714": ["lobby", "laboratory"],
    "2093": ["lobby"],
    "5528": ["lobby", "archive", "garage"],
    "6640": ["garage"],
}


def _look_up(table, key, kind):
    return table.get(key, f"There is no {kind} {key}.")


def units_in_stock(part: str):
    """Get how many units of a part are in the warehouse."""
    return _look_up(STOCK, part, "part")


def track_parcel(number: str):
    """Get the latest news of a parcel."""
    return _look_up(PARCELS, number, "parcel")


def booked_hours(room: str):
    """List the hours at which a meeting room is booked today."""
    hours = _look_up(BOOKINGS, room.title(), "room")
    return hours if isinstance(hours, str) else {"room": room, "booked_at": hours}


def team_members(team: str):
    """List the people in a team."""
    return _look_up(TEAMS, team.lower(), "team")


def get_invoice(invoice: str):
    """Get an invoice, with the id of its customer."""
    return {"customer_id": OWNERS[invoice]} if invoice in OWNERS else "There is no such invoice."


def get_customer(customer_id: str):
    """Get a customer's details, by an id such as C-10."""
    is_known = customer_id in COUNTRIES
    return {"country": COUNTRIES[customer_id]} if is_known else "There is no such customer."


def price_of(product: str):
    """Get the price of a product, in euros."""
    return _look_up(PRICES, product.lower(), "product")


def days_overdue(loan: str):
    """Get by how many days a library loan is overdue."""
    return _look_up(LOANS, loan, "loan")


def next_ferry(island: str):
    """Get the next ferry to an island."""
    return _look_up(FERRIES, island.title(), "island")


def allergens_of(dish: str):
    """List the allergens in a dish."""
    return _look_up(ALLERGENS, dish.title(), "dish")


def owner_of_host(host: str):
    """Get the name of the person who is responsible for a host."""
    return _look_up(HOSTS, host.lower(), "host")


def trail_length(trail: str):
    """Get the length of a trail, in kilometres."""
    return _look_up(TRAILS, trail.title(), "trail")


def watering_interval(plant: str):
    """Get after how many days a house plant needs water again."""
    return _look_up(PLANTS, plant.lower(), "plant")


def flight_status(flight: str):
    """Get a flight's gate and delay."""
    return _look_up(FLIGHTS, flight, "flight")


def course_days(course: str):
    """List the weekdays on which an evening course meets."""
    return _look_up(COURSES, course.title(), "course")


def read_meter(meter: str):
    """Get the reading of an electricity meter, in kWh."""
    return _look_up(METERS, meter, "meter")


def doors_of_badge(badge: str):
    """List the doors that a badge opens."""
    return _look_up(BADGES, badge, "badge")


@dataclass
class Boarding:
    gate: str
    minutes_late: int


@dataclass
class Sailing:
    time: Annotated[str, "As HH:MM"]
    pier: int


@dataclass
class Parcel:
    status: Literal["in transit", "delivered", "returned"]
    city: str


@dataclass
class Country:
    country: str


class Ticket(BaseModel):
    topic: Annotated[
        Literal["billing", "bug", "account", "delivery"],
        Field(description="What the customer mainly writes about."),
    ]
    is_urgent: Annotated[bool, Field(description="Whether the customer says it cannot wait.")]
    order: Annotated[int | None, Field(description="The order's number, if the ticket gives one.")]


def _group(name, kind, tools, answers):
    """A question whose answer is `NO_VALUE` has none, so that only raising is right."""
    return [
        Question(f"{name}-{number}", text, kind, partial(fits, accepted=right), tools)
        for number, (text, right) in enumerate(answers.items(), 1)
    ]


_TUNING_WITH_TOOLS = [
    (
        "stock",
        int,
        [units_in_stock],
        {
            "How many units of part K-204 do we have?": 37,
            "What is the stock level of M-118?": 0,
            "A customer asks about T-950. How many are in the warehouse?": 412,
            "Count our B-031 units.": 9,
        },
        ["How many units of part Z-777 do we have?", "How many people work in the warehouse?"],
    ),
    (
        "parcel",
        Parcel,
        [track_parcel],
        {
            "Where is parcel PX4471?": {"status": "delivered", "city": "Ghent"},
            "Any news of PX9020?": {"status": "in transit", "city": "Lyon"},
            "What happened to my parcel, PX1306?": {"status": "returned", "city": "Porto"},
            "Track PX7755 for me.": {"status": "in transit", "city": "Basel"},
        },
        ["Where is parcel PX0001?", "Where is my parcel? I have lost its number."],
    ),
    (
        "room",
        bool,
        [booked_hours],
        {
            "Is the room Cedar booked at 14:00?": True,
            "Is Maple booked at any time today?": False,
            "Has anyone booked the room Birch for 11:00?": True,
            "Is the room Alder booked at 10:00?": False,
        },
        ["Does the room Cedar have a projector?"],
    ),
    (
        "team",
        list[str],
        [team_members, booked_hours],
        {
            "Who is in the payments team?": TEAMS["payments"],
            "List the members of the team called search.": TEAMS["search"],
            "Name everybody on the mobile team.": TEAMS["mobile"],
            "I need the names of the design team.": TEAMS["design"],
        },
        ["List the phone numbers of the payments team."],
    ),
    (
        "invoice",
        Country,
        [get_invoice, get_customer],
        {
            "In which country is the customer of invoice INV-17?": {"country": "Norway"},
            "Which country does customer C-13 live in?": {"country": "Chile"},
            "Find the country of whoever was billed in INV-63.": {"country": "Kenya"},
            "Where is customer C-27 based?": {"country": "Japan"},
        },
        ["In which country is the customer of invoice INV-5?"],
    ),
    (
        "price",
        float,
        [price_of, units_in_stock],
        {
            "What does a lamp cost?": 24.5,
            "What is the price of two of the product stool?": 62.0,
            "How much is the kettle, in euros?": 18.25,
            "Look up the price of a rug.": 79.9,
        },
        ["What does a piano cost?"],
    ),
    (
        "loan",
        int,
        [days_overdue],
        {
            "How many days overdue is loan L-301?": 12,
            "Check loan L-544. By how many days is it late?": 3,
            "Tell me the days overdue for L-870.": 0,
            "Loan L-129 has not come back. How many days late is it?": 45,
        },
        ["How many days overdue is loan L-999?"],
    ),
    (
        "ferry",
        Sailing,
        [next_ferry],
        {
            "When and from which pier does the next ferry to Skarra leave?": {
                "time": "14:20",
                "pier": 3,
            },
            "I want to get to Holm. Find the next ferry.": {"time": "09:05", "pier": 1},
            "Next sailing to Tindra, please.": {"time": "17:45", "pier": 2},
            "Look up the ferry for Vessa.": {"time": "11:30", "pier": 4},
        },
        ["When is the next ferry to Atlantis?"],
    ),
    (
        "dish",
        bool,
        [allergens_of],
        {
            "Does the dish Sunrise Bowl contain sesame?": True,
            "Is there milk in the Harbour Pie?": True,
            "Does the Green Plate have nuts in it?": False,
            "Is there any egg in the dish Red Stew?": False,
        },
        ["Does the dish Moon Cake contain nuts?"],
    ),
    (
        "host",
        str,
        [owner_of_host, days_overdue],
        {
            "Who owns the host web-7? Give only the name.": "Farid",
            "Give just the name of the owner of db-2.": "Ulla",
            "The host mail-1 is down. Whom do I call? Only the name.": "Kenji",
            "Name the person responsible for host ci-4, in one word.": "Bea",
        },
        ["Who owns the host vpn-9? Give only the name."],
    ),
    (
        "trail",
        float,
        [trail_length, next_ferry],
        {
            "How long is the trail Fox Ridge, in km?": 8.4,
            "What is the length of the Mill Loop trail?": 3.5,
            "How far do I walk if I do the trail Owl Pass twice?": 24.0,
            "Get me the kilometres of the trail called Long Moor.": 21.7,
        },
        ["How steep is the trail Fox Ridge, in percent?"],
    ),
]
#: No wording was tuned on these.
_WITH_TOOLS = [
    (
        "plant",
        int,
        [watering_interval],
        {
            "Every how many days do I water the fern?": 4,
            "How many days can the cactus go between waterings?": 21,
            "Look up the watering interval of basil.": 2,
            "I watered the orchid today. In how many days is it due again?": 9,
        },
        [],
    ),
    (
        "flight",
        Boarding,
        [flight_status],
        {
            "Which gate is flight QL210 at, and how late is it?": {
                "gate": "B7",
                "minutes_late": 25,
            },
            "Status of QL884, please.": {"gate": "A2", "minutes_late": 0},
            "My sister is on QL377. What is the news?": {"gate": "C15", "minutes_late": 70},
            "Check the gate and delay for QL509.": {"gate": "D4", "minutes_late": 10},
        },
        [],
    ),
    (
        "course",
        list[str],
        [course_days, watering_interval],
        {
            "On which days does the Pottery course meet?": COURSES["Pottery"],
            "When is Welding taught?": COURSES["Welding"],
            "List the weekdays of the course Italian.": COURSES["Italian"],
            "I signed up for Chess. Which days do I go?": COURSES["Chess"],
        },
        [],
    ),
    (
        "meter",
        float,
        [read_meter, flight_status],
        {
            "What does meter E-12 show?": 1480.5,
            "Get the kWh on E-47.": 96.25,
            "Meter E-63 showed 700 last week. By how much has it risen?": 2.0,
            "The landlord wants the reading of meter E-80.": 3311.75,
        },
        [],
    ),
    (
        "badge",
        bool,
        [doors_of_badge],
        {
            "Does badge 7714 open the laboratory?": True,
            "Can badge 2093 get into the garage?": False,
            "Will the archive open for badge 5528?": True,
            "Is the lobby among the doors of badge 6640?": False,
        },
        [],
    ),
]
_TICKETS = {
    "I was charged twice for order 5521. No rush.": ("billing", False, 5521),
    "The app crashes at start, and I need it fixed right now.": ("bug", True, None),
    "How do I change the email address of my account?": ("account", False, None),
    "Order 8830 has not arrived and I need it today, urgently!": ("delivery", True, 8830),
    "Could you send an invoice for order 1207 some time?": ("billing", False, 1207),
    "Small thing: the export button shows an error.": ("bug", False, None),
    "Locked out of my account before a deadline. Urgent!": ("account", True, None),
    "The courier left order 3349 next door. Just so you know.": ("delivery", False, 3349),
}

SETS = {"tools": [], "tools-tuning": [], "no-answer": []}
for title, groups in {"tools": _WITH_TOOLS, "tools-tuning": _TUNING_WITH_TOOLS}.items():
    for name, kind, tools, answers, unanswerable in groups:
        SETS[title] += _group(name, kind, tools, answers)
        none = dict.fromkeys(unanswerable, NO_VALUE)
        SETS["no-answer"] += _group(f"no-{name}", kind, tools, none)
SETS["batch"] = _group(
    "ticket",
    Ticket,
    (),
    {
        f"Classify this support ticket:\n{text}": dict(
            zip(("topic", "is_urgent", "order"), labels, strict=True)
        )
        for text, labels in _TICKETS.items()
    },
)
