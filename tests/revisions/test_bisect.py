import json

MAIN = "--json", "--", "python", "main.py"


def test_the_commit_behind_the_largest_change_is_found_past_broken_ones(shop):
    good = shop.git("rev-parse", "HEAD")
    shop.edit("shop.py", "    return orders", "    customer(0)\n    return orders")
    shop.commit("A small one")
    shop.edit("shop.py", "import db", "import db, absent")
    broken = [shop.commit(), shop.commit(), shop.commit()]
    shop.edit("shop.py", "import db, absent", "import db")
    shop.commit()
    shop.add_a_query_for_each_order()
    culprit = shop.commit("Show customers")
    shop.commit()
    finished = shop.cli("bisect", good, "main", *MAIN)
    found = json.loads(finished.out)
    assert (finished.status, found["commit"]) == (0, culprit)
    assert found["skipped"] and set(found["skipped"]) <= set(broken)
    assert shop.git("status", "--porcelain") == "" and shop.git("branch") == "* main"


def test_no_commit_is_blamed_where_a_broken_one_hides_it_or_nothing_changed(shop):
    good, same = shop.git("rev-parse", "HEAD"), shop.commit()
    shop.edit("shop.py", "import db", "import db, absent")
    broken = shop.commit()
    shop.edit("shop.py", "import db, absent", "import db")
    shop.add_a_query_for_each_order()
    bad = shop.commit()
    for end, candidates in ((bad, {broken, bad}), (same, set())):
        finished = shop.cli("bisect", good, end, *MAIN)
        found = json.loads(finished.out)
        assert (finished.status, found["commit"], set(found["candidates"])) == (1, None, candidates)
    assert "ancestor" in shop.cli("bisect", bad, good, *MAIN).refusal()
