"""olm-gc connects wherever kubectl does: each row gives both the same kubeconfig and variables."""

import asyncio
import os
import subprocess
import tempfile
from base64 import b64encode
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from olm_gc.kube import credentials
from olm_gc.kube.api import connect
from olm_gc.kube.errors import without_tokens
from olm_gc.kube.kubeconfig import Context
from olm_gc.kube.proxies import proxy_for
from olm_gc.model.errors import InputError
from olm_gc.model.settings import Settings
from tests.support.process import OLM_GC, environment, forker
from tests.support.site import ADDRESS, ESCAPED_PASSWORD, NAME, PASSWORD, Site

PROMPT = "To sign in, open https://login.corp.test/device and enter ABCD-1234\n"


def inline(blob):
    return b64encode(blob.bytes()).decode()


@pytest.fixture(scope="module")
def site(tmp_path_factory, kubectl):
    with ExitStack() as stack:
        yield Site(tmp_path_factory.mktemp("site"), stack)


@dataclass
class Row:
    """Texts may name the site's places in braces, and a function is given the site."""

    cluster: dict | Callable = field(default_factory=dict)
    user: Callable = lambda site: site.token
    env: dict = field(default_factory=dict)
    terminal: bool = False
    # What both must do. A refusal is a part of olm-gc's message.
    refusal: str = ""
    acts_as: str = "admin"
    through: tuple = ()
    plugin_runs: bool = False
    shows: str = ""


def trusting(choose, **expected):
    def cluster(site):
        return {"certificate-authority": None, "certificate-authority-data": inline(choose(site))}

    return Row(cluster, **expected)


def by_variables(host, through=None, refusal="", **env):
    return Row(
        {"server": f"https://{host}:{{port}}"}, env=env, through=through and (through, host), refusal=refusal
    )


def by_url(url, through=None, refusal="", **cluster):
    cluster = {"server": f"https://{NAME}:{{port}}", "proxy-url": url} | cluster
    return Row(cluster, through=through and (through, NAME), refusal=refusal)


def with_plugin(cluster=(), terminal=False, refusal="", shows="", **settings):
    runs = not refusal
    return Row(
        dict(cluster),
        lambda site: site.plugin(**settings),
        terminal=terminal,
        refusal=refusal,
        plugin_runs=runs,
        shows=shows,
    )


_CONFIG = [
    {"name": "other", "extension": {"not": "this"}},
    {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "prod"}},
]
ROWS = {
    "a-token": Row(),
    "no-token-over-http": Row({"server": "http://{open}"}, refusal="no credentials are sent over http://"),
    "no-plugin-over-http": with_plugin({"server": "{open}"}, refusal="no credentials are sent over http://"),
    "a-token-file-before-a-token": Row(
        user=lambda site: {"token": "stale", "tokenFile": str(site.plane.folder / "token")}
    ),
    "a-token-if-its-file-is-missing": Row(user=lambda site: site.token | {"tokenFile": "missing"}),
    "an-intermediate-authority": trusting(lambda site: site.intermediate.cert_pem),
    "a-leaf-as-authority": trusting(lambda site: site.leaf.cert_chain_pems[0]),
    "a-sibling-authority": trusting(lambda site: site.root.create_child_ca().cert_pem, refusal="not trusted"),
    "the-systems-authorities": Row({"certificate-authority": None}, env={"SSL_CERT_FILE": "{folder}/ca.crt"}),
    "no-verification": Row({"certificate-authority": None, "insecure-skip-tls-verify": True}),
    "a-wrong-server-name": Row({"tls-server-name": "other.test"}, refusal="Hostname mismatch"),
    "socks": by_url("socks5://{open}", "open"),
    "socks-with-a-password": by_url("socks5://{login}@{locked}", "locked"),
    "socks-with-a-wrong-password": by_url("socks5://me:no@{locked}", refusal="authentication fail"),
    "socks-with-a-wrong-server-name": by_url(
        "socks5://{open}", "open", "Hostname mismatch", **{"tls-server-name": "other.test"}
    ),
    "socks-that-is-down": by_url(
        "socks5://{login}@{dead}", refusal="no connection to the proxy socks5://127"
    ),
    "a-proxy-with-a-password": by_url("http://{login}@{locked}", "locked"),
    "a-proxy-without-its-password": by_url("http://{locked}", refusal="407; the proxy wants a valid user"),
    "a-proxy-over-tls": by_url("https://{tls}", "tls"),
    "a-proxy-with-a-server-name": by_url(
        "http://{open}", "open", **{"tls-server-name": "internal.corp.test"}
    ),
    "a-proxy-url-despite-no-proxy": Row(
        {"proxy-url": "http://{open}"}, env={"NO_PROXY": "*"}, through=("open", "127.0.0.1")
    ),
    "a-proxy-for-plain-http": Row(
        {"server": f"http://{NAME}"}, env={"HTTP_PROXY": "{login}@{locked}"}, refusal="HTTP 401"
    ),
    "a-variable-without-a-scheme": by_variables(NAME, "open", https_proxy="{open}"),
    "a-variable-for-socks": by_variables(NAME, "open", HTTPS_PROXY="socks5h://{open}"),
    "upper-case-wins": by_variables(
        NAME, "open", HTTPS_PROXY="{open}", https_proxy="{dead}", NO_PROXY="other.test", no_proxy="*"
    ),
    "only-the-servers-scheme-counts": by_variables(ADDRESS, HTTP_PROXY="{dead}", ALL_PROXY="{dead}"),
    "loopback-needs-no-proxy": by_variables("127.0.0.1", HTTPS_PROXY="{dead}"),
    "no-proxy-with-a-star": by_variables(ADDRESS, HTTPS_PROXY="{dead}", NO_PROXY="a,*"),
    "no-proxy-with-a-range": by_variables(ADDRESS, HTTPS_PROXY="{dead}", no_proxy="a, 0.0.0.0/8"),
    "no-proxy-with-a-port": by_variables(ADDRESS, HTTPS_PROXY="{dead}", NO_PROXY="0.0.0.0:{port}"),
    "no-proxy-that-misses": by_variables(
        NAME, "open", HTTPS_PROXY="{open}", NO_PROXY=f"*.{NAME},.{NAME},{NAME}:1,orp.test,*corp.test"
    ),
    "a-plugins-cluster-info": with_plugin(
        {"extensions": _CONFIG, "tls-server-name": NAME, "disable-compression": True}, provideClusterInfo=True
    ),
    "a-plugin-that-may-ask": with_plugin(terminal=True, provideClusterInfo=True),
    "a-plugin-that-never-asks": with_plugin(terminal=True, interactiveMode="Never"),
    "a-plugin-that-must-ask": with_plugin(terminal=True, interactiveMode="Always"),
    "a-plugin-that-cannot-ask": with_plugin(interactiveMode="Always", refusal="with a terminal"),
    "a-plugins-prompt": with_plugin(script={"say": PROMPT}, shows=PROMPT),
    "a-missing-plugin": with_plugin(command="no-such-plugin", installHint="Ask IT.", refusal="Ask IT."),
    "a-plugin-that-gives-nothing": Row(
        user=lambda site: site.plugin({}), refusal="neither", plugin_runs=True
    ),
    "a-plugins-certificate": Row(
        user=lambda site: site.plugin(site.certificate("issued")), acts_as="issued", plugin_runs=True
    ),
    "a-certificate-before-a-plugin": Row(
        user=lambda site: site.plugin() | site.inline_certificate("own"), acts_as="own"
    ),
    "a-token-before-a-plugin": Row(user=lambda site: site.plugin({"token": "wrong"}) | site.token),
}


def attempt(site, start, command, env, terminal):
    keyboard, stdin = os.openpty()
    try:
        with site.observed() as seen:
            stream = stdin if terminal else subprocess.DEVNULL
            pipes = {"stdin": stream, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = start(command, env=env, cwd=site.plane.folder, **pipes)
            words = process.communicate()[1].decode()
    finally:
        os.close(keyboard)
        os.close(stdin)
    # kubectl runs a failing plugin more than once.
    return seen | {"connected": process.returncode == 0, "plugin": seen["plugin"][:1]}, words


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_olm_gc_and_kubectl_connect_alike(site, kubectl, tmp_path, row):
    def filled(values):
        return {k: v.format(**site.places) if isinstance(v, str) else v for k, v in values.items()}

    cluster = row.cluster(site) if callable(row.cluster) else filled(row.cluster)
    inherited = environment(tmp_path, site.kubeconfig(row.user(site), cluster))
    env = {k: v for k, v in inherited.items() if not k.lower().endswith("_proxy")} | filled(row.env)
    asking = [kubectl, "get", "--raw=/api/v1/namespaces/kube-system"]

    theirs, their_words = attempt(site, subprocess.Popen, asking, env, row.terminal)
    ours, our_words = attempt(site, forker().start, [OLM_GC, "backups"], env, row.terminal)

    assert ours == theirs, (our_words, their_words)
    assert ours["users"] == (set() if row.refusal else {row.acts_as}), our_words
    assert ours["through"] == ({row.through} if row.through else set())
    assert bool(ours["plugin"]) == row.plugin_runs
    assert "authorization" not in ours["overheard"]
    assert row.shows in their_words
    if row.refusal:
        assert row.refusal in our_words
        assert our_words.count("\n") == 1, our_words
        assert not any(secret in our_words for secret in (site.plane.token, PASSWORD, ESCAPED_PASSWORD))
    else:
        assert (ours["connected"], our_words) == (True, row.shows)


@pytest.mark.parametrize("announced", [True, False])
async def test_a_plugins_certificate_is_renewed_in_time_or_once_refused(site, monkeypatch, announced):
    now, codes = datetime.now(UTC), []
    end = now + timedelta(hours=1 if announced else -1)
    first = site.certificate("first", not_after=end)
    first |= {"expirationTimestamp": end.isoformat()} if announced else {}
    kubeconfig = site.kubeconfig(site.plugin(first, site.certificate("second")))

    with site.observed() as seen:
        async with connect(Settings(kubeconfig=str(kubeconfig)), lambda *told: codes.append(told[2])) as api:
            await asyncio.gather(*(api.cluster_uid() for _ in range(8)))
            monkeypatch.setattr(credentials, "time", SimpleNamespace(time=end.timestamp))
            await asyncio.gather(*(api.cluster_uid() for _ in range(8)))

    assert seen["users"] == ({"first", "second"} if announced else {"second"})
    assert len(seen["plugin"]) == 2
    assert (401 in codes) != announced


def test_a_prompt_shows_while_the_plugin_waits_and_its_token_never_does(site, cli, tmp_path):
    waiting = site.plugin(script={"say": PROMPT, "await": str(tmp_path / "signed-in")})
    process = cli.start("sweep", "--dry-run", kubeconfig=site.kubeconfig(waiting))
    assert process.stderr.readline().decode() == PROMPT
    (tmp_path / "signed-in").touch()
    assert "Traceback" not in cli.finish(process).text

    link = f"https://login.corp.test/?state={'a1' * 20}"
    talkative = site.plugin(script={"say": f"got {site.plane.token}\x1b[2J, {'Zq9' * 8}/x and {link}\n"})
    said = cli("sweep", "--dry-run", kubeconfig=site.kubeconfig(talkative)).stderr
    assert f"got [token]\\x1b[2J, [token] and {link}\n" in said


@pytest.mark.parametrize("source", ["kubeconfig", "plugin"])
async def test_a_clients_key_is_not_on_disk_while_it_is_in_use(site, tmp_path, monkeypatch, source):
    user = site.inline_certificate("own") if source == "kubeconfig" else site.plugin(site.certificate("own"))
    kubeconfig = site.kubeconfig(user)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    with site.observed() as seen:
        async with connect(Settings(kubeconfig=str(kubeconfig))) as api:
            await api.cluster_uid()
            files = [path for path in tmp_path.rglob("*") if path.is_file()]
            assert not [path for path in files if b"PRIVATE KEY" in path.read_bytes()]

    assert seen["users"] == {"own"}


@pytest.mark.parametrize(
    "secret",
    ["Bearer abc", '"id_token": "12345678"', "eyJhbGci.eyJzdWIi.c2ln", "sha256~abc", "k8s-aws-v1.aHR0"],
)
def test_what_looks_like_a_token_is_not_passed_on(secret):
    assert without_tokens(f"{PROMPT}{secret} end").replace('"id_', "") == f"{PROMPT}[token] end"


# Where a name bypasses the proxy, kubectl would ask DNS. So these follow Go's httpproxy package instead.
@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        (NAME, "*.corp.test", True),
        (NAME, ".corp.test", True),
        (NAME, "a, CORP.test ", True),
        (NAME, f"{NAME}:443", True),
        ("corp.test", "corp.test", True),
        ("corp.test", "*.corp.test,.corp.test,,:443", False),
        ("localhost:6443", "", True),
        ("[::1]", "", True),
        ("[fd00::1]", "fd00:0::1", True),
        ("[fd00::1]:6443", "[fd00::1]:6443", True),
        ("[fd00::1]", "fd00::/8", True),
        ("[fd00::1]", "10.0.0.0/8,[fd00::1]:6443", False),
        ("192.0.2.1", "2.1,192.0.3.0/24", False),
    ],
)
def test_no_proxy_reads_as_in_go(server, no_proxy, direct):
    context = Context("c", {"server": f"https://{server}"}, {})
    assert (proxy_for(context, {"HTTPS_PROXY": "proxy:3128", "NO_PROXY": no_proxy}) is None) == direct


@pytest.mark.parametrize(
    "proxy",
    ["ftp://me:hunter2@proxy", "http://me:hunter2@proxy:port", "http://", "socks5://me:hunter2ö@proxy"],
)
def test_a_malformed_proxy_is_named_but_not_quoted(proxy):
    with pytest.raises(InputError, match=r"^HTTPS_PROXY (is not a proxy|has a SOCKS user)") as refusal:
        proxy_for(Context("c", {"server": f"https://{NAME}"}, {}), {"HTTPS_PROXY": proxy})
    assert "hunter2" not in str(refusal.value)
