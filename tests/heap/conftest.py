import pytest

import sa


@pytest.fixture(scope="module")
def vm(java):
    """The VM of the module's own `java` fixture."""
    with sa.attach(java.pid) as vm:
        yield vm
