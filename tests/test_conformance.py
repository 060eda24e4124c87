"""Every rule on the manual's conformance page is cited by a test, and no test cites another."""

import ast
import io
import re
import tokenize
from pathlib import Path

TESTS = Path(__file__).parent
PAGE = TESTS.parent / "docs" / "conformance.md"
RULE = r"\b(?:NAME|MSG|CONV|SEL|QUEUE|TOPIC|ACK|TX|XA|LIFE|TEMP|BROWSE|EXT)-\d+a?\b"


def citations(source):
    """The ids in a test module's docstrings and comments, and those that head a table of cases."""
    kinds = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, kinds))
    texts = [ast.get_docstring(node) or "" for node in nodes]
    tables = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Dict))
    texts += [
        str(key.value) for each in tables for key in each.keys if isinstance(key, ast.Constant)
    ]
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    texts += [token.string for token in tokens if token.type == tokenize.COMMENT]
    return set(re.findall(RULE, "\n".join(texts)))


def test_the_page_and_the_tests_name_the_same_rules():
    listed = re.findall(rf"^\| ({RULE}) \|", PAGE.read_text(), re.MULTILINE)
    cited = set().union(*(citations(path.read_text()) for path in TESTS.rglob("test_*.py")))
    untested = [rule for rule in listed if rule not in cited]
    assert not untested, f"No test cites {', '.join(untested)}."
    assert cited <= set(listed), f"Not on the page: {', '.join(sorted(cited - set(listed)))}."
    assert len(listed) == len(set(listed))


def test_an_id_in_plain_data_is_no_citation():
    source = 'def test():\n    "MSG-1"\n    x = "MSG-2"  # MSG-13\n'
    assert citations(source) == {"MSG-1", "MSG-13"}
