"""The manual shows parts of the brief that this history gives."""

from foldline import Engine
from tests.chats import body, reply, user
from tests.fold.brief.histories import listing, step
from tests.test_docs import examples

TAX = """\
from decimal import ROUND_HALF_UP, Decimal


def tax_on(amount: Decimal, region: str) -> Decimal:
    rate = RATES_BY_REGION[region]
    return amount * rate"""
ROUNDED = 'return (amount * rate).quantize(Decimal("0.01"), ROUND_HALF_UP)'
FAILURE = "E   KeyError: 'north'\nFAILED tests/test_tax.py::test_regions\n1 failed, 11 passed"
TODO = [
    {"content": "Round the tax", "status": "completed"},
    {"content": "Add the northern rate", "status": "in_progress"},
]
HISTORY = [
    user("When does the next release go out?"),
    *step("read", "Amounts are always Decimal, never float.", path="AGENTS.md"),
    *step("bash", "4.2.0 2027-03-02", command="make next-release"),
    reply("Release 4.2.0 goes out on 2027-03-02."),
    user("New topic: invoices are a cent off. Fix that, and add the northern region."),
    *step("read", listing(TAX), path="billing/tax.py"),
    *step(
        "edit",
        "ok",
        "The product is never rounded.",
        path="billing/tax.py",
        old="return amount * rate",
        new=ROUNDED,
    ),
    *step("todo", "ok", todos=TODO),
    *step("bash", f"Exit code 1\n{'ok ' * 1900}\n{FAILURE}", command="pytest -q"),
    *step("bash", "old entry\n" * 650, command="git log --oneline"),
    *step("bash", "plain row\n" * 650, command="cat rates.csv | sort"),
    *step("bash", "long line\n" * 650, command="make lint"),
]


def brief():
    view = Engine(window=8000, store=":memory:").prepare(body(HISTORY))
    return "".join(part["text"] for part in view.request["messages"][0]["content"])


def test_the_manuals_brief_is_a_real_one():
    [shown] = examples("brief.md", "text")
    rest = brief()
    for piece in shown.split("[…]\n"):
        assert piece in rest
        rest = rest.partition(piece)[2]
