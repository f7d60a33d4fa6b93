"""How many DELETEs follow one recheck, in virtual time."""

from itertools import groupby

import anyio
import pytest

from olm_gc.delete.deleter import Deleter
from tests.delete.test_deleter import Script, orphan
from tests.support.virtual_time import virtual


class Server(Script):
    """It becomes slow after some deletions."""

    quick_for = 0

    async def delete(self, endpoint, obj, propagation):
        self.log.append("delete")
        await anyio.sleep(0.01 if self.log.count("delete") <= self.quick_for else 1)
        return ()


@pytest.mark.parametrize(
    ("qps", "quick_for", "sizes"),
    [
        (0, 240, [16, 32, 48, 64, 64, 16]),
        (0, 0, [16] * 15),
        (0, 96, [16, 32, 48, 64, 32, 16, 16, 16]),
        (50, 240, [10] * 24),
        (100, 240, [16, *[20] * 11, 4]),
    ],
)
@virtual
async def test_batches_grow_only_while_the_server_is_quick_and_qps_allows(qps, quick_for, sizes):
    server = Server()
    server.quick_for = quick_for
    await Deleter(server, server, server, qps).delete([orphan("ClusterRole", str(n)) for n in range(240)])
    assert [len(list(run)) for step, run in groupby(server.log) if step == "delete"] == sizes
