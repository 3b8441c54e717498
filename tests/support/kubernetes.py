"""A real Kubernetes control plane on loopback: etcd, the API server, the Job controller and the scheduler.

There is no kubelet. A stand-in registers the nodes, runs each pod's command with Docker, and serves its log.
"""

import base64
import json
import re
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from tests.support.tools import free_port, need_tool, serving

TOKEN = "test-token"


class Cluster:
    def __init__(self, folder):
        self.url = f"https://127.0.0.1:{free_port()}"
        self.certificate, self.key, self.config = (
            folder / "tls.crt",
            folder / "tls.key",
            folder / "kubeconfig",
        )
        self.drivers, self.logs, self.kubelet_port = {}, {}, None

    def __call__(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
        with requests.Session() as session:
            session.trust_env = False
            reply = session.request(
                method,
                self.url + path,
                data=body and json.dumps(body),
                headers=headers,
                verify=self.certificate,
            )
        assert reply.ok, reply.text
        return reply

    def ready(self, path="/readyz"):
        try:
            return self("GET", path).ok
        except (requests.ConnectionError, AssertionError):
            return False

    def items(self, path):
        return self("GET", path).json()["items"]

    def add_node(self, name, labels, driver=None, ready=True):
        """With no `driver`, its pods are never started."""
        self.drivers[name] = driver
        offers = {"cpu": "4", "memory": "8Gi", "pods": "10", "nvidia.com/gpu": "1"}
        status = {
            "capacity": offers,
            "allocatable": offers,
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet_port}},
        }
        spec = {} if ready else {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}
        self(
            "POST",
            "/api/v1/nodes",
            {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status},
        )


@contextmanager
def start_cluster(folder, engine):
    cluster, etcd, peer = Cluster(folder), *(f"http://127.0.0.1:{free_port()}" for _ in range(2))
    _write_credentials(cluster, folder)
    store = [
        *(need_tool("etcd"), "--data-dir", folder / "etcd", "--unsafe-no-fsync", "--listen-peer-urls", peer),
        *("--listen-client-urls", etcd, "--advertise-client-urls", etcd),
        *("--initial-advertise-peer-urls", peer, "--initial-cluster", f"default={peer}"),
    ]
    server = [
        *(
            need_tool("kube-apiserver"),
            f"--etcd-servers={etcd}",
            f"--secure-port={cluster.url.rpartition(':')[2]}",
        ),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--tls-cert-file={cluster.certificate}", f"--tls-private-key-file={cluster.key}"),
        *(f"--service-account-key-file={cluster.key}", f"--service-account-signing-key-file={cluster.key}"),
        *(f"--service-account-issuer={cluster.url}", f"--token-auth-file={folder / 'tokens'}"),
        *("--service-cluster-ip-range=10.0.0.0/24", "--disable-admission-plugins=TaintNodesByCondition"),
        "--kubelet-preferred-address-types=InternalIP",
    ]
    shared = [f"--kubeconfig={cluster.config}", "--leader-elect=false", "--secure-port=0"]
    controllers = [
        need_tool("kube-controller-manager"),
        *shared,
        "--controllers=job,garbagecollector,serviceaccount",
    ]
    account = "/api/v1/namespaces/default/serviceaccounts/default"
    with ExitStack() as stack:
        stack.enter_context(serving(store, folder / "etcd.log", lambda: True))
        stack.enter_context(serving(server, folder / "server.log", cluster.ready, patience=120))
        stack.enter_context(
            serving([need_tool("kube-scheduler"), *shared], folder / "scheduler.log", lambda: True)
        )
        stack.enter_context(serving(controllers, folder / "controllers.log", lambda: cluster.ready(account)))
        stack.enter_context(_kubelet(cluster, engine))
        yield cluster


def _write_credentials(cluster, folder):
    names = ("-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1")
    files = ("-keyout", cluster.key, "-out", cluster.certificate)
    request = [
        need_tool("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "2",
        *names,
        *files,
    ]
    subprocess.run(request, check=True, capture_output=True)
    (folder / "tokens").write_text(f"{TOKEN},admin,admin,system:masters\n")
    server = {"server": cluster.url, "certificate-authority": str(cluster.certificate)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": TOKEN}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    cluster.config.write_text(json.dumps(config))


@contextmanager
def _kubelet(cluster, engine):
    class Logs(BaseHTTPRequestHandler):
        def do_GET(self):
            pod = self.path.split("/")[3]
            self.send_response(200)
            self.end_headers()
            while cluster.logs[pod] is None:
                stop.wait(0.05)
            self.wfile.write(cluster.logs[pod].encode())

        def log_message(self, *args):
            pass

    def work():
        while not stop.wait(0.2):
            for pod in cluster.items("/api/v1/pods"):
                _tend(cluster, engine, pod)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.certificate, cluster.key)
    stop = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Logs) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        cluster.kubelet_port = server.server_address[1]
        threads = [threading.Thread(target=job) for job in (server.serve_forever, work)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            server.shutdown()
            for thread in threads:
                thread.join()


def _expanded(text, env):
    """As the kubelet does: $$ is one $, and $(NAME) is the value of a variable that is set."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", text)


def _value_of(variable, cluster, pod):
    if "valueFrom" not in variable:
        return _expanded(variable.get("value", ""), {})
    wanted = variable["valueFrom"]["secretKeyRef"]
    secret = cluster("GET", f"/api/v1/namespaces/{pod['metadata']['namespace']}/secrets/{wanted['name']}")
    return base64.b64decode(secret.json()["data"][wanted["key"]]).decode()


def _host_paths(pod, container):
    sources = {
        each["name"]: each["hostPath"]["path"] for each in pod["spec"]["volumes"] if "hostPath" in each
    }
    return [
        f"--volume={sources[each['name']]}:{each['mountPath']}:{'ro' if each.get('readOnly') else 'rw'}"
        for each in container["volumeMounts"]
        if each["name"] in sources
    ]


def _can_have(engine, image):
    """Pull an image that the node lacks, as a kubelet does, but only from a registry on loopback."""
    if engine.run("image", "inspect", image).returncode == 0:
        return True
    return image.startswith("127.0.0.1:") and engine.run("pull", image).returncode == 0


def _tend(cluster, engine, pod):
    name, (container,) = pod["metadata"]["name"], pod["spec"]["containers"]
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name}"
    driver = cluster.drivers.get(pod["spec"].get("nodeName"))
    if not driver or name in cluster.logs:
        return
    cluster.logs[name] = ""
    status = {"name": container["name"], "image": container["image"], "imageID": container["image"]}
    if not _can_have(engine, container["image"]):
        phase, status["state"] = (
            "Pending",
            {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}},
        )
    else:
        gpu = "nvidia.com/gpu" in container.get("resources", {}).get("limits", {})
        options = [
            "--rm",
            "--network=none",
            "--cap-drop=ALL",
            *[f"--volume={driver}:/usr/local/nvidia:ro"] * gpu,
        ]
        env = {each["name"]: _value_of(each, cluster, pod) for each in container.get("env", ())}
        options += [f"--env={variable}={value}" for variable, value in env.items()]
        options += _host_paths(pod, container)
        program, *arguments = (_expanded(word, env) for word in container["command"])

        cluster.logs[name] = None
        running = status | {"state": {"running": {}}}
        cluster("PATCH", f"{path}/status", {"status": {"phase": "Running", "containerStatuses": [running]}})
        done = engine.run("run", *options, f"--entrypoint={program}", container["image"], *arguments)
        cluster.logs[name] = done.stdout + done.stderr
        phase = "Failed" if done.returncode else "Succeeded"
        status["state"] = {"terminated": {"exitCode": done.returncode}}
    cluster("PATCH", f"{path}/status", {"status": {"phase": phase, "containerStatuses": [status]}})
