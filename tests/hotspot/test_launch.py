import pytest

from sa.hotspot.launch import main_of


@pytest.mark.parametrize(
    ("command", "main"),
    [
        ("com.acme.Main --config lib.jar", "com.acme.Main"),
        ("app.jar one.jar", "app.jar"),
        ("/opt/My App/app 2.jar --port 80 other.jar", "/opt/My App/app 2.jar"),
        ("/opt/app --password=secret plugin.jar", "/opt/app"),
    ],
)
def test_the_main_class_or_jar_comes_without_arguments(command, main):
    assert main_of(command) == main
