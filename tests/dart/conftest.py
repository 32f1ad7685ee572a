import pytest

from tests.harness import vms


@pytest.fixture(scope="module", params=vms.DART_RELEASES, ids=lambda version: f"dart{version}")
def sdk(request):
    return vms.dart_sdk(request.param)
