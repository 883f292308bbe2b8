import json

import pytest
from support import logs
from support.common import CAPTURES, capture, invoke, read, write

SECRET = "hunter2hunter2"
JWT = f"eyJhbGciOiJSUzI1NiJ9.{SECRET}.c2ln"
EXEC = f"/api/v1/namespaces/a/pods/b/exec?command=login&command=--pw%3D{SECRET}&stdout=true"


@pytest.mark.parametrize(
    "text",
    [
        f'timeout or abort while handling: method=GET URI="/api?limit=5&access_token={SECRET}"',
        f'"Timeout or abort while handling" method="POST" URI="{EXEC}" auditID="a"',
        f"GET /api/v1/nodes/n/proxy/x?anything={SECRET}: (1ms) 200 [a 192.0.2.1:1]",
        f"    Authorization: Bearer {SECRET}",
        f"curl -v -XGET  -H \"Authorization: Basic {SECRET}\" 'https://192.0.2.1/api'",
        f'"Request" verb="GET" headers=<\n\tAccept: */*\n\tCookie: session={SECRET}\n >',
        f'Response Body: {{"kind":"Secret","data":{{"a":"{SECRET}"}}}}',
        f'Request Body: {{"data":{{"cut":"{SECRET} [truncated 90 chars]',
        f"Response Body:\n00000000  6b 38 73 00  |{SECRET}|",
        f'"Request Body" body="{{\\"kind\\":\\"TokenReview\\",\\"spec\\":\\"{SECRET}\\"}}"',
        f'FLAG: --etcd-servers="[postgres://kine:{SECRET}@192.0.2.1/db]"',
        f'FLAG: --token="{SECRET}"',
        f'"Login failed" user="a" password="{SECRET}"',
        f"invalid credential {JWT}",
        f"login failed, password: {SECRET}",
        f"config {{User:bob Password:{SECRET}}} map[token:{SECRET}]",
        f'api_key: "{SECRET}"',
        f'core.EnvVar{{Name:"DB_PASSWORD", Value:"a b {SECRET}", ValueFrom:(*core.Source)(nil)}}',
        f'"Rejected" err="EnvVar{{Name:\\"API_TOKEN\\", Value:\\"a\\\\\\"{SECRET}\\"}}"',
        f"EnvVar{{Name:STRIPE_KEY,Value:a {SECRET},ValueFrom:nil,}}",
        f'{{"name":"JWT_SECRET","value":"{SECRET}"}}',
        f"- name: PGPASSWORD\n  value: {SECRET}",
        *(f"{name}={SECRET}" for name in ("AWS_SECRET_ACCESS_KEY", "SECRET_KEY", "DB_PASSWD")),
        f"{{'password': 'a {SECRET}'}}",
        f"password: P@{SECRET}",
        f"config:\n  password: correct {SECRET}",
        f"running mysql --password {SECRET} -h db",
        f'args: ["--client-secret","{SECRET}"]',
        f'http.Header{{"Authorization":[]string{{"Basic {SECRET}"}}}}',
        f"map[Authorization:[Basic {SECRET}]]",
        f'login password="correct horse {SECRET}" failed',
        f'login password="cut short {SECRET}',
        f"Server=db;Pwd={SECRET};Database=x",
        f'"Loaded" secret="{SECRET}"',
        f'diff:\n  \tName: "DB_PASSWORD",\n- \tValue: "old",\n+ \tValue:     "{SECRET}",',
        f'diff:\n  \tName: "DB_PASSWORD",\n- \tValue: "",\n+ \tValue: "{SECRET}",',
        rf'err="\"name\": \"API_TOKEN\",\n-  \"value\": \"old\"\n+  \"value\": \"{SECRET}\""',
        f'Name: "API_TOKEN",\n  Value: strings.Join({{\n  "a",\n- "b",\n+ "{SECRET}",\n  }}, ""),',
        f'password = "{SECRET}"',
        f'"a.example/token": {SECRET} is set',
        f"DB_PASSWORD_PROD={SECRET}",
        f'{{"value":"{SECRET}","name":"DB_PASSWORD"}}',
        f"env [{{DB_PASSWORD {SECRET} nil}}]",
        f"k3s:{SECRET}@tcp(192.0.2.1:3306)/k3s",
        f'{{"auths":{{"a.example":{{"auth":"{SECRET}"}}}}}}',
        f"<password>{SECRET}</password>",
        f"dial postgres://kine:a/{SECRET}@192.0.2.1/db",
        f"cloning https://{SECRET}@git.example/a.git",
        f"kubeadm join --certificate-key {SECRET}",
        f'spec.password: Invalid value: "{SECRET}": too short',
        f'diff:\n   "--db-password",\n-  "old{SECRET}",\n+  "{SECRET}"\n   ],',
        rf'err="\"--token\",\n-\t\t\"a\",\n+\t\t\"{SECRET}\""',
        f"typed patch object (/s; /v1, Kind=Secret): .data.a: expected string, got &{{{SECRET}}}",
        rf'"Unhandled Error" err="Secret \"s\" is invalid: data[a]: Invalid value: \"{SECRET}\""',
        f"redirect password%3D{SECRET}",
    ],
)
def test_a_credential_in_a_line_is_masked_and_marked(text, tmp_path):
    (record,) = read(write(tmp_path, logs.klog(logs.START, text))).records
    assert SECRET not in repr(record)
    assert "[masked]" in record.body and record.attributes["kapi2otel.masked"] is True


@pytest.mark.parametrize(
    "pairs",
    [{"msg": "Response Body", "body": f'{{"a":"{SECRET}"}}'}, {"msg": "x", "token": SECRET}],
)
def test_a_credential_in_a_json_lines_pairs(pairs, tmp_path):
    line = json.dumps({"ts": 1709546400000.1, "caller": "a.go:1", **pairs, "v": 8})
    (record,) = read(write(tmp_path, line)).records
    assert SECRET not in repr(record) and record.attributes["kapi2otel.masked"]


def test_a_variable_in_a_refused_template_is_in_no_output(tmp_path):
    message = f'spec.template: Invalid value: core.EnvVar{{Name:"DB_PASSWORD", Value:"{SECRET}"}}'
    event = logs.audit_event(1, logs.START, 601, responseStatus={"code": 422, "message": message})
    log = write(tmp_path, event, "audit.log")
    for command in (["requests", "--csv"], ["report", "--json"], ["report", "--html", "-"]):
        output = invoke(*command, log).output
        assert SECRET not in output and "DB_PASSWORD" in output


def test_no_output_has_a_credential_of_a_request(tmp_path):
    uri = f"/api/v1/namespaces/a/pods/b?timeout=9s&access_token={SECRET}"
    failure = {"code": 500, "message": f'Post "https://hook/x?sig={SECRET}": refused'}
    text = logs.get(1, logs.START) + logs.access_line(1, logs.after(0.601), 601, 500, uri=uri)
    write(tmp_path / "in", text)
    event = logs.audit_event(1, logs.START, 601, requestURI=uri, responseStatus=failure)
    write(tmp_path / "in", event + event[:-90] + "\n", "audit.log")
    root = read(tmp_path / "in").traces[0].root
    assert root.attributes["url.query"] == "timeout=9s&access_token=[masked]"
    assert root.attributes["kapi2otel.masked"] is True
    for command in (
        ["convert", "-o", tmp_path / "spans", "--logs-output", "-"],
        *(["convert"], ["show"], ["report"], ["report", "--json"], ["report", "--html", "-"]),
    ):
        assert SECRET not in invoke(*command, tmp_path / "in").output


@pytest.mark.parametrize(
    "text",
    [
        'FLAG: --token-auth-file="/etc/tokens.csv"',
        "    Authorization: Bearer <masked>",
        'Response Body: {"kind":"Status","apiVersion":"v1","status":"Failure"}',
        '"Unable to authenticate the request" err="invalid bearer token"',
        '"Syncing" secret="a/b" key="a/b"',
        "error in authorization: dial tcp 192.0.2.1:443: connect: connection refused",
        "denied system:serviceaccount:vault-token:agent",
        "failed to get token: x509: certificate has expired",
        "failed to read password: permission denied",
        "the --token flag is required",
        'Post "https://192.0.2.1/token": dial tcp: refused',
        "DB_PASSWORD_FILE=/etc/db",
        'core.EnvVar{Name:"LOG_LEVEL", Value:"debug"} Secret:(*core.SecretVolumeSource)(nil)',
        'secret "registry" not found',
        "GET /api/v1/pods?labelSelector=a%3Db&limit=500: (1ms) 200 [a 192.0.2.1:1]",
    ],
)
def test_what_is_no_credential_stays(text, tmp_path):
    (record,) = read(write(tmp_path, logs.klog(logs.START, text))).records
    assert record.body == text and "kapi2otel.masked" not in record.attributes


@pytest.mark.parametrize("name", CAPTURES)
def test_nothing_is_masked_in_a_real_log_that_has_no_credential(name):
    records = read(capture(name)).records
    assert [record.body for record in records if "kapi2otel.masked" in record.attributes] == []


def error_of_a_secret(message, tmp_path):
    target, status = {"resource": "secrets", "name": "s"}, {"code": 422, "message": message}
    log = write(
        tmp_path, logs.audit_event(1, logs.START, 900, objectRef=target, responseStatus=status)
    )
    assert SECRET not in invoke("convert", log).stdout
    return json.loads(invoke("requests", log, "--json").stdout)["error"]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (
            f'patch: Invalid value: "{{\\"a\\":\\"{SECRET}\\"}}": illegal base64 data',
            "illegal base64",
        ),
        (f'patch: Invalid value: "{"x" * 3000}{SECRET}": cut before its end', "Invalid value"),
        (f"data[a]: Invalid value: []byte{{{SECRET}}}: too long", "Invalid value"),
        (f'Invalid value: "a"{SECRET}"b": unescaped', "Invalid value"),
        (f"yaml: cannot unmarshal !!str `{SECRET}` into a map", "cannot unmarshal"),
        (f'decode base64: error found in #10 byte of ...|{SECRET}"}}|...', "decode base64"),
        (f'admission webhook "a.example" denied the request: {SECRET} is weak', "a.example"),
    ],
)
def test_an_error_about_a_secret_keeps_its_kind_and_no_value(message, kind, tmp_path):
    error = error_of_a_secret(message, tmp_path)
    assert kind in error and SECRET not in error


def test_the_names_in_an_error_about_a_secret_stay(tmp_path):
    message = (
        'secrets "s" is forbidden: User "bob" cannot get resource "secrets" in API group "" '
        'in the namespace "a"'
    )
    assert error_of_a_secret(message, tmp_path) == message
