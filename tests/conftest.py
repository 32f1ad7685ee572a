import gc
import shutil
import signal

import pytest

from tests.harness import vms

# A run that starts in the background ignores SIGINT, and so would every `sa` that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Walks make millions of objects and few cycles. The command raises it too.
gc.set_threshold(100_000)


@pytest.fixture(scope="module", params=vms.WANTED, ids=lambda version: f"jdk{version}")
def jdk(request):
    """Each JDK of the matrix in turn."""
    return vms.jdk(request.param)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """Makes folders for module-wide fixtures, and removes them with their cores afterwards."""
    root = tmp_path_factory.mktemp("module")
    yield lambda: tmp_path_factory.mktemp("vm").rename(root / str(len(list(root.iterdir()))))
    shutil.rmtree(root)
