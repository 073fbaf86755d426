import re
import shlex

from support.harness import REPOSITORY, commands_under


def test_an_unknown_command_is_a_usage_error(ulpscope):
    assert "frobnicate" in ulpscope.error("frobnicate")


def test_a_usage_error_is_json_when_asked(ulpscope):
    result = ulpscope.json("frobnicate", status=2)
    assert result["schema"] == 1
    assert "frobnicate" in result["error"]


def test_every_command_has_examples_that_its_parser_accepts(ulpscope):
    commands = list(commands_under(ulpscope))
    assert ["mma", "gemm"] in [words for words, _ in commands]
    for words, text in commands:
        examples = [shlex.split(line) for line in re.findall(r"^  ulpscope (.*)", text, re.MULTILINE)]
        assert examples, words
        for example in examples:
            assert example[: len(words)] == words
            # Their files do not exist, but only the parser's complaints point to the help.
            assert "--help" not in ulpscope(*example, status=None).stderr


def test_the_version_is_the_projects(ulpscope):
    version = re.search(r"VERSION (\S+) LANGUAGES", (REPOSITORY / "CMakeLists.txt").read_text())[1]
    assert ulpscope("--version").stdout == f"ulpscope {version}\n"
