from pathlib import Path

import pytest

from tests.results.handmade import results, row, series

HEAD = 'format = 1\n[[budget]]\nstudy = "s"\nmetric = "vm_steps"\n'


@pytest.fixture
def check(cli):
    measured = results(
        *series(lambda n: n), *series(lambda n: 0, variant="b"), row(None, "peak_bytes")
    )
    measured.save("results.json")

    def run(budgets):
        Path("budgets é.toml").write_text(budgets, encoding="utf-8-sig", newline="\r\n")
        return cli("check", "results.json", "--budgets", "budgets é.toml")

    return run


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ("ceiling = 1050", 0),
        ("ceiling = 1049", 1),
        ("ceiling = 60\nparams = { n = 10 }", 0),
        ("floor = 51", 1),
        ('growth = "linear"', 0),
        ('growth = "logarithmic"', 1),
        ('growth = "flat"\nvariant = "b"\nalong = "n"', 0),
    ],
)
def test_a_budget_is_a_limit_or_a_shape(check, lines, status):
    assert check(HEAD + lines).status == status


def test_a_variant_with_one_size_has_its_growth_reported_as_unchecked(cli):
    results(*series(lambda n: 0), series(lambda n: 0, variant="b")[0]).save("results.json")
    Path("budgets.toml").write_text(f'{HEAD}growth = "flat"')
    assert "one size only" in cli("check", "results.json", "--budgets", "budgets.toml").out
    assert "Pass --budgets" in cli("check", "results.json").refusal()


def test_a_broken_limit_is_not_hidden_behind_a_broken_shape(check):
    out = check(HEAD + 'growth = "flat"\nceiling = 1000').out
    assert "must be flat" in out and "over its ceiling of 1,000" in out


def test_two_sizes_are_judged_without_naming_a_shape(cli):
    results(*series(lambda n: n, sizes=(10, 100))).save("results.json")
    Path("budgets.toml").write_text(f'{HEAD}growth = "flat"')
    finished = cli("check", "results.json", "--budgets", "budgets.toml")
    assert finished.status == 1 and "it takes three sizes" in finished.out


def test_a_budget_for_a_recorded_program_asks_for_its_results(cli):
    Path("budgets.toml").write_text(HEAD.replace('"s"', '"record"') + "ceiling = 1")
    assert "--json" in cli("check", "--budgets", "budgets.toml").refusal()


def test_a_breach_names_its_cause(check):
    assert "cause: +990  SELECT scan" in check(HEAD + 'growth = "flat"').out


def test_an_unmeasured_budget_is_said_to_be_unchecked(check):
    assert "unchecked" in check(HEAD.replace("vm_steps", "peak_bytes") + "ceiling = 1").out


@pytest.mark.parametrize(
    ("budgets", "message"),
    [
        (HEAD + 'ceiling = 1\nvariant = "c"', "budget[0] matches no row"),
        (HEAD + "celing = 1", "budget[0].celing is not a known key"),
        (HEAD + 'ceiling = "1"', "budget[0].ceiling must be a finite number"),
        (HEAD + 'growth = "cubic"', "budget[0].growth must be one of"),
        (HEAD + 'growth = "flat"\nalong = "m"', "two or more sizes of m"),
        (HEAD, "needs a ceiling"),
        ("format = 2", "format is 2"),
    ],
)
def test_a_bad_budget_is_refused_by_key(check, budgets, message):
    assert message in check(budgets).refusal()


def test_without_results_check_measures_what_the_budgets_name(cli):
    Path("b.toml").write_text(
        'format = 1\n[[budget]]\nstudy = "delta-cost"\nvariant = "rescan"\nmetric = "scans"\n'
        "params = { activities = 7, message_bytes = 5, in_turn = true }\nceiling = 0"
    )
    finished = cli("check", "--budgets", "b.toml", "--jobs", 1)
    assert finished.status == 1 and "4 is over its ceiling of 0" in finished.out
