from tests.contract.surface import settings_in_docs, settings_in_source


def test_the_configuration_page_lists_every_setting_that_the_source_names():
    named = settings_in_source()
    assert {"BILLET_POOL", "BILLET_DATABASE_URL"} <= named
    assert named - settings_in_docs() == set()
