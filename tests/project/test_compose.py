"""The stacks cannot run without a Docker engine, so their files are checked against each other."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from support.common import EXAMPLE, ROOT, program, run

COMPOSE = ROOT / "compose"
STACKS = ["compose.yaml", "grafana.yaml"]


def services(stack, **env):
    command = [program("docker-compose"), "-f", COMPOSE / stack, "config", "--format", "json"]
    output = subprocess.check_output(command, env={"PATH": os.environ["PATH"]} | env)
    return json.loads(output)["services"]


def mounted(service, target):
    """Return the file of ours that a container sees at `target`."""
    (volume,) = [v for v in service["volumes"] if Path(target).is_relative_to(v["target"])]
    return Path(volume["source"]) / Path(target).relative_to(volume["target"])


def config(service, target):
    return yaml.safe_load(mounted(service, target).read_text())


def listening_port(endpoint):
    assert endpoint.startswith("0.0.0.0:")
    return int(endpoint.partition(":")[2])


def otlp_ports(receivers):
    return {
        name: listening_port(entry["endpoint"])
        for name, entry in receivers["otlp"]["protocols"].items()
    }


def published(service):
    return {port["target"] for port in service.get("ports", [])}


@pytest.mark.parametrize("stack", STACKS)
def test_images_mounts_and_ports(stack):
    everything = services(stack).values()
    ports = [port for service in everything for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(ports)
    for service in everything:
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or (
                Path(volume["source"]).exists() and volume["read_only"]
            )


@pytest.mark.parametrize("stack", STACKS)
def test_the_loaders_command_sends_the_example_or_the_users_log(stack, http):
    loader = services(stack)["kapi2otel"]
    assert Path(loader["build"]["context"], loader["build"]["dockerfile"]).is_file()
    command, target, *flags = loader["command"]
    run(
        command,
        mounted(loader, target),
        *(re.sub("^--endpoint=.*", f"--endpoint={http.url}", f) for f in flags),
    )
    assert http.spans
    assert "\nWORKDIR /input\n" in (COMPOSE / "Dockerfile").read_text()  # or no path leads out
    for given in (str(EXAMPLE), "examples/apiserver.log", f"../{ROOT.name}/examples/apiserver.log"):
        loader = services(stack, KAPI2OTEL_LOG=given)["kapi2otel"]
        target = os.path.normpath(loader["command"][1])
        assert (mounted(loader, target), Path(target).name) == (EXAMPLE, "apiserver.log")


def test_no_proxy_comes_between_the_containers():
    assert "-Y off" in " ".join(services("compose.yaml")["jaeger"]["healthcheck"]["test"])
    needs = {
        "kapi2otel": {"collector", "jaeger"},
        "collector": {"tempo", "loki", "prometheus"},
        "grafana": {"tempo", "loki", "prometheus"},
    }
    stack = services("grafana.yaml")
    for name, hosts in needs.items():
        for variable in ("no_proxy", "NO_PROXY"):
            assert hosts <= set(stack[name]["environment"][variable].split(","))


def test_jaegers_addresses_agree():
    stack = services("compose.yaml")
    jaeger = stack["jaeger"]
    settings = config(jaeger, jaeger["command"][1])
    otlp, extensions = otlp_ports(settings["receivers"]), settings["extensions"]
    query = extensions["jaeger_query"]
    assert published(jaeger) == {*otlp.values(), listening_port(query["http"]["endpoint"])}
    assert f"--endpoint=http://jaeger:{otlp['http']}" in stack["kapi2otel"]["command"]
    assert urlsplit(jaeger["healthcheck"]["test"][-1]).port == listening_port(
        extensions["healthcheckv2"]["http"]["endpoint"]
    )
    assert set(settings["service"]["extensions"]) == set(extensions)
    store = settings["exporters"]["jaeger_storage_exporter"]["trace_storage"]
    assert [store] == [query["storage"]["traces"]] == list(extensions["jaeger_storage"]["backends"])
    assert config(jaeger, query["ui"]["config_file"])["search"]["maxLookback"]
    assert stack["kapi2otel"]["depends_on"]["jaeger"]["condition"] == "service_healthy"


def test_the_grafana_stacks_addresses_agree():
    stack = services("grafana.yaml")
    tempo, loki = (
        config(stack[name], stack[name]["command"][0].partition("=")[2])
        for name in ("tempo", "loki")
    )
    collector = config(stack["collector"], "/etc/otelcol-contrib/config.yaml")
    tempo_url, loki_url = (
        f"http://{name}:{c['server']['http_listen_port']}"
        for name, c in (("tempo", tempo), ("loki", loki))
    )
    otlp = otlp_ports(collector["receivers"])
    assert published(stack["collector"]) == set(otlp.values())
    assert f"--endpoint=http://collector:{otlp['http']}" in stack["kapi2otel"]["command"]
    targets = {
        signal: collector["exporters"][pipeline["exporters"][0]]["endpoint"]
        for signal, pipeline in collector["service"]["pipelines"].items()
    }
    assert targets == {
        "traces": f"tempo:{otlp_ports(tempo['distributor']['receivers'])['grpc']}",
        "logs": f"{loki_url}/otlp",
        "metrics": "http://prometheus:9090/api/v1/otlp",
    }

    grafana = stack["grafana"]
    sources = config(grafana, "/etc/grafana/provisioning/datasources/datasources.yaml")[
        "datasources"
    ]
    assert {source["uid"]: source["url"] for source in sources} == {
        "tempo": tempo_url,
        "loki": loki_url,
        "prometheus": "http://prometheus:9090",
    }
    assert re.findall(r"'datasourceUid': '(\w+)'", str(sources)) == ["loki", "tempo", "tempo"]
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    (provider,) = config(grafana, "/etc/grafana/provisioning/dashboards/dashboards.yaml")[
        "providers"
    ]
    assert provider["options"]["path"] == str(Path(home).parent)
    assert {panel["datasource"]["uid"] for panel in config(grafana, home)["panels"][1:]} == {
        "tempo",
        "loki",
        "prometheus",
    }
    assert (tempo["usage_report"], loki["analytics"]) == ({"reporting_enabled": False},) * 2
    assert grafana["environment"]["GF_ANALYTICS_REPORTING_ENABLED"] == "false"


@pytest.mark.skipif(not os.environ.get("CI"), reason="installs from the network; set CI=true")
def test_the_dockerfiles_steps_work_from_the_files_that_it_copies(tmp_path):
    source, prefix = tmp_path / "source", str(tmp_path / "opt")
    source.mkdir()
    allowed = (ROOT / ".dockerignore").read_text().split()
    text = (COMPOSE / "Dockerfile").read_text().replace("/opt/kapi2otel", prefix)
    steps = re.findall(r"(?m)^([A-Z]+) (.*)", text)
    for word, rest in steps:
        if word == "COPY" and not rest.startswith("--from"):
            *names, target = rest.split()
            for name in names:
                assert f"!{name}" in allowed
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                    ROOT / name, source / target
                )
        elif word == "RUN":
            subprocess.run(
                re.sub("^python", shlex.quote(sys.executable), rest),
                shell=True,
                cwd=source,
                check=True,
            )
    shutil.rmtree(source)
    last = dict(steps)
    assert "1. " in subprocess.check_output(
        [*json.loads(last["ENTRYPOINT"]), "show", EXAMPLE], text=True
    )
    assert int(last["USER"].partition(":")[0]) > 0


def test_the_collector_holds_nothing_that_it_has_acknowledged():
    collector = yaml.safe_load((COMPOSE / "grafana" / "collector.yaml").read_text())
    assert "processors" not in collector
    for exporter in collector["exporters"].values():
        assert exporter["sending_queue"] == {"enabled": False}
