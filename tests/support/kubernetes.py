"""A real kube-apiserver and its etcd, on loopback."""

import secrets
import subprocess
from contextlib import contextmanager, suppress
from typing import NamedTuple

import requests
import trustme

from support.common import free_port, program, running, wait_until


class Cluster(NamedTuple):
    url: str
    session: requests.Session
    etcd: subprocess.Popen
    log: object


@contextmanager
def cluster(folder):
    authority = trustme.CA(key_type=trustme.KeyType.RSA)
    certificate = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
    authority.cert_pem.write_to_path(folder / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    client, peer, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    etcd = [
        *(program("etcd"), "--data-dir=etcd", f"--initial-cluster=default={peer}"),
        *(f"--listen-client-urls={client}", f"--advertise-client-urls={client}"),
        *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
    ]
    apiserver = [
        *(program("kube-apiserver"), "--v=2", f"--etcd-servers={client}"),
        *("--bind-address=127.0.0.1", f"--secure-port={port}", "--advertise-address=127.0.0.1"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=198.51.100.0/24"),
        *(
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
        ),
        *("--service-account-key-file=tls.key", "--service-account-signing-key-file=tls.key"),
        "--service-account-issuer=https://issuer.example",
    ]
    url, log = f"https://127.0.0.1:{port}", folder / "apiserver.log"
    with (
        log.open("wb") as output,
        running(etcd, cwd=folder, env={}, stderr=subprocess.DEVNULL) as etcd_process,
        running(apiserver, cwd=folder, env={}, stderr=output),
        requests.Session() as session,
    ):
        session.trust_env, session.verify = False, str(folder / "ca.crt")
        session.headers["Authorization"] = f"Bearer {token}"

        def is_ready():
            with suppress(requests.ConnectionError):
                return session.get(f"{url}/api/v1/namespaces/kube-system").ok

        wait_until(is_ready, "the apiserver", 120)
        yield Cluster(url, session, etcd_process, log)
