from docs.build import HERE, reference


def test_the_api_reference_is_current():
    assert (HERE / "api.md").read_text(encoding="utf-8") == reference(), "Run `make docs`."
