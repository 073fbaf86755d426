def test_an_unknown_command_is_a_usage_error(ulpscope):
    assert "frobnicate" in ulpscope.error("frobnicate")


def test_a_usage_error_is_json_when_asked(ulpscope):
    result = ulpscope.json("frobnicate", status=2)
    assert result["schema"] == 1
    assert "frobnicate" in result["error"]
