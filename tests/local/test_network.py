"""How pods, Services and the API server find each other."""

import asyncio
import base64
import json
import socket
import subprocess

import dns.flags
import dns.message
import dns.rcode

from tests.local.support import IDLE, PATIENCE, SERVER, eventually, mount, python
from trimtab.controller.webhooks import pki
from trimtab.local.network.name_server import NameServer, Record

ANSWERS = {"httpGet": {"port": 80}, "periodSeconds": 1, "timeoutSeconds": 30}
WEBHOOK = """
import http.server, json, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        uid = review.pop("request")["uid"]
        review["response"] = {"uid": uid, "allowed": False, "status": {"message": "from the pod"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())
tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
tls.load_cert_chain("/tls/pem")
server = http.server.HTTPServer(("", 9443), Handler)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""


def test_two_pods_listen_on_one_port_and_are_found_by_name(ns):
    ns.apply("Service", "job", spec={"clusterIP": "None", "selector": {"app": "job"}})
    for rank in "01":
        names = {"hostname": f"rank-{rank}", "subdomain": "job"}
        ns.start(f"pod-{rank}", python(SERVER), labels={"app": "job"}, **names)
    script = f"""{PATIENCE}
long = "rank-1.job.{ns.name}.svc"
print(get("rank-0.job"), get(long), get(long + ".cluster.local"))
print(len(socket.gethostbyname_ex("job")[2]), socket.gethostbyaddr("rank-0.job")[0])
print(socket.getfqdn(), socket.gethostbyname(socket.gethostname()))
"""
    ns.start("client", python(script), hostname="me", subdomain="other")
    assert ns.output("client").splitlines() == [
        "rank-0 rank-1 rank-1",
        f"2 rank-0.job.{ns.name}.svc.cluster.local",
        f"me.other.{ns.name}.svc.cluster.local {ns.status('client')['podIP']}",
    ]


def test_a_service_spreads_connections_over_its_ready_pods(ns):
    ports = [{"port": 8080, "targetPort": "web"}]
    ns.apply(
        "Service", "web", spec={"type": "NodePort", "selector": {"app": "web"}, "ports": ports}
    )
    node_port = ns.kubectl("get", "service/web", "-o", "jsonpath={.spec.ports[0].nodePort}")
    broken = ANSWERS | {"httpGet": {"port": 80, "path": "/broken"}}
    for name, probe in {"a": ANSWERS, "b": ANSWERS, "unready": broken}.items():
        ports = [{"name": "web", "containerPort": 80}]
        ns.start(name, python(SERVER, ports=ports, readinessProbe=probe), labels={"app": "web"})
    script = f"""{PATIENCE}
seen = set()
while len(seen) < 2:
    seen.add(get("web:8080"))
print(*sorted(seen | {{get("10.244.0.3:{node_port}") for _ in range(20)}}))
"""
    ns.start("client", python(script))
    assert ns.output("client") == "a b\n"


def test_a_service_with_a_udp_port_is_told_that_it_carries_nothing(ns):
    ns.apply("Service", "udp", spec={"ports": [{"port": 53, "protocol": "UDP"}]})
    eventually(
        lambda: ("Unsupported", "the local cluster's Services carry only TCP") in ns.events()
    )


def test_host_network_and_host_ports_are_the_nodes_own(ns):
    with socket.create_server(("127.0.0.1", 0)) as taken_on_the_host:
        port = taken_on_the_host.getsockname()[1]
        server = python(SERVER.replace("80", str(port)))
        ns.start("on-node", server, hostNetwork=True, nodeName="edge-0")
        mapped = python(SERVER, ports=[{"containerPort": 80, "hostPort": port}])
        ns.start("mapped", mapped, nodeName="edge-1")
        script = f"{PATIENCE}\nprint(get('127.0.0.1:{port}'), get('10.244.0.4:{port}'))"
        ns.start("client", python(script), hostNetwork=True, nodeName="edge-0")
        assert ns.output("client") == "edge-0 mapped\n"
    status = ns.status("on-node")
    assert status["podIP"] == status["hostIP"] == "10.244.0.3"


def test_a_service_and_its_alias_can_lead_to_the_hosts_loopback(ns):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ns.apply("Service", "host", spec={"ports": [{"port": 80}]})
        ns.apply(
            "EndpointSlice",
            "host",
            "discovery.k8s.io/v1",
            metadata={"name": "host", "labels": {"kubernetes.io/service-name": "host"}},
            addressType="IPv4",
            endpoints=[{"addresses": ["10.244.0.254"]}],
            ports=[{"port": listener.getsockname()[1]}],
        )
        target = f"host.{ns.name}.svc.cluster.local"
        ns.apply("Service", "alias", spec={"type": "ExternalName", "externalName": target})
        script = f"{PATIENCE}\npatiently(socket.create_connection, ('alias', 80)).sendall(b'hello')"
        ns.start("client", python(script))
        ns.output("client")
        listener.settimeout(90)
        with listener.accept()[0] as connection:
            assert connection.recv(5, socket.MSG_WAITALL) == b"hello"


def test_the_host_reaches_a_pod_through_the_api_server(ns):
    ns.start("pod", python(SERVER, readinessProbe=ANSWERS))
    ns.ready("pod")
    assert ns.kubectl("get", "--raw", f"/api/v1/namespaces/{ns.name}/pods/pod:80/proxy/") == "pod"


def test_the_host_gains_no_interface(ns):
    before = socket.if_nameindex()
    ns.start("pod", python(IDLE))
    ns.ready("pod")
    assert socket.if_nameindex() == before


def test_the_api_server_reaches_a_webhook_through_its_service(ns):
    authority = pki.new_authority("webhook")
    pair = pki.issue(authority, "webhook", hosts=[f"hook.{ns.name}.svc"])
    ns.apply("Secret", "tls", stringData={"pem": (pair.certificate + pair.key).decode()})
    ports = [{"port": 443, "targetPort": 9443}]
    ns.apply("Service", "hook", spec={"selector": {"app": "hook"}, "ports": ports})
    volumes = [{"name": "tls", "secret": {"secretName": "tls"}}]
    container = python(WEBHOOK, volumeMounts=[mount("tls", "/tls")])
    ns.start("hook", container, volumes=volumes, labels={"app": "hook"})
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    webhook = {
        "name": "refuse.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "objectSelector": {"matchLabels": {"test": ns.name}},
        "rules": [rule | {"operations": ["CREATE"]}],
        "clientConfig": {
            "service": {"namespace": ns.name, "name": "hook"},
            "caBundle": base64.b64encode(authority.certificate).decode(),
        },
    }
    kind = "ValidatingWebhookConfiguration"
    ns.apply(kind, ns.name, "admissionregistration.k8s.io/v1", webhooks=[webhook])
    metadata = {"name": "refused", "labels": {"test": ns.name}}
    manifest = json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})

    def answer():
        command = ns.command("create", "--dry-run=server", "-f", "-")
        return subprocess.run(command, input=manifest, capture_output=True, text=True).stderr

    eventually(lambda: "denied the request: from the pod" in answer())
    ns.kubectl("delete", kind, ns.name)


def ask(server, name, type, limit=512):
    query = dns.message.make_query(name, type).to_wire()
    return dns.message.from_wire(asyncio.run(server.answer(query, limit)))


def test_a_name_without_the_asked_type_is_not_reported_as_missing():
    server = NameServer()
    server.publish("owner", [Record("a.test", "A", "10.244.1.1")])
    reply = ask(server, "A.test", "AAAA")
    assert (reply.rcode(), reply.answer) == (dns.rcode.NOERROR, [])
    server.publish("owner", [])
    assert ask(server, "a.test", "A").rcode() == dns.rcode.NXDOMAIN


def test_an_alias_is_answered_with_its_target():
    server = NameServer()
    server.publish(
        "owner", [Record("a.test", "A", "10.96.0.9"), Record("b.test", "CNAME", "a.test.")]
    )
    assert [str(each[0]) for each in ask(server, "b.test", "A").answer] == ["a.test.", "10.96.0.9"]


def test_a_long_answer_sends_the_client_to_tcp():
    server = NameServer()
    server.publish("owner", [Record("a.test", "A", f"10.244.1.{n}") for n in range(100)])
    assert ask(server, "a.test", "A").flags & dns.flags.TC
    assert len(ask(server, "a.test", "A", limit=65535).answer[0]) == 100
