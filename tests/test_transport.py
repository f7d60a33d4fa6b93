"""Limits on one request."""

import pytest

from olm_gc.kube.api import connect
from olm_gc.kube.errors import TooLargeError
from olm_gc.kube.transport import Request
from olm_gc.model.settings import Settings


async def test_an_answer_past_its_limit_is_refused_and_not_asked_for_again(cluster):
    codes = []
    async with connect(
        Settings(kubeconfig=str(cluster.kubeconfig)), lambda *told: codes.append(told[2])
    ) as api:

        async def version(most_bytes):
            return await api._transport.send(
                Request("get", "version", "/version", most_bytes=most_bytes), bytes
            )

        whole = await version(0)
        assert await version(len(whole)) == whole
        with pytest.raises(TooLargeError):
            await version(len(whole) - 1)
    assert codes == [200, 200, 200]
