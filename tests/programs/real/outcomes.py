"""Prints the outcome of each test in a JUnit file, and fails unless nearly all that ran passed."""

import sys
from collections import Counter
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    return next((tag for tag in ("error", "failure", "skipped") if case.find(tag) is not None), "passed")


results = sorted((case.get("name", ""), outcome(case)) for case in ElementTree.parse(sys.argv[1]).iter("testcase"))
for result in results:
    print(*result)
counts = Counter(result for _, result in results)
print(dict(counts), file=sys.stderr)
sys.exit(counts["passed"] <= 100 * (counts["error"] + counts["failure"]))
