"""The part of scripts/check-deploy that no validator covers: that the files agree with each other and with Planwire."""

import json
import re
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import yaml

MANUAL = Path("docs/reference/configuration.md").read_text()
APPLY_SECONDS = 3600 * int(re.findall(r'`apply_time` \| `"\w+"`, `"(\d+)h"`', MANUAL)[0])
SECRET = re.compile(r"(TOKEN|SECRET|KEY|PASSWORD|DATABASE_URL)$")
INSTRUCTIONS = """
    add arg cmd comment copy entrypoint env expose from healthcheck label onbuild run shell stopsignal user volume
    workdir
""".split()
mistakes: list[str] = []


def expect(holds: object, mistake: str) -> None:
    if not holds:
        mistakes.append(mistake)


def check_variables(variables: dict[str, str], is_provided: Callable[[str], bool]) -> None:
    for name, value in variables.items():
        if name.startswith(("PLANWIRE_", "SLACK_")):
            known = f"`{name}`" in MANUAL or f"`{name.removesuffix('_FILE')}`" in MANUAL
            expect(known, f"{name} is not in docs/reference/configuration.md")
        expect(not SECRET.search(name), f"{name} is a secret, so give it as {name}_FILE")
        expect(not name.endswith("_FILE") or is_provided(value), f"nothing provides {value}, which {name} names")


class Image:
    def __init__(self, parsed: str) -> None:
        self.steps = json.loads(Path(parsed).read_text())[0]
        self.last = [step for step in self.steps if step["Stage"] == self.steps[-1]["Stage"]]
        # The parser gives each variable as its name, its value and the sign between them.
        words = self.words("env")
        self.variables = dict(zip(words[::3], words[1::3], strict=True))
        self.port = int(self.variables["PLANWIRE_LISTEN"].rpartition(":")[2])
        self.data_dir = self.variables["PLANWIRE_DATA_DIR"]
        self.uid = (self.words("user") or ["0"])[-1].partition(":")[0]

    def words(self, instruction: str) -> list[str]:
        return [word for step in self.last if step["Cmd"] == instruction for word in step["Value"]]


def commands(parsed: str) -> None:
    """Prints the ARG and RUN instructions as a shell script."""
    for step in Image(parsed).steps:
        if step["Cmd"] in ("arg", "run") and not step["JSON"]:
            print(*step["Value"])


def dockerfile(parsed: str) -> None:
    image = Image(parsed)
    stages: list[str] = []
    for step in image.steps:
        expect(step["Cmd"] in INSTRUCTIONS, f"{step['Cmd'].upper()} is not an instruction")
        sources = [flag.removeprefix("--from=") for flag in step["Flags"] or [] if flag.startswith("--from=")]
        for source in sources + (step["Value"][:1] if step["Cmd"] == "from" else []):
            tagged = ":" in source and not source.endswith(":latest")
            expect(tagged or source in stages, f"{source} is neither an earlier stage nor an image with a version")
        if step["Cmd"] == "from":
            stages += step["Value"][2:]
        if step["Cmd"] in ("entrypoint", "cmd"):
            expect(step["JSON"], f"{step['Cmd'].upper()} is not a JSON list, so a shell would get the signals")
    expect(image.words("entrypoint")[:1] == ["tini"], "the entry point is not tini, so nothing reaps engines")
    expect(image.uid.isdigit() and int(image.uid), "USER is not a number above 0")
    expect(str(image.port) in image.words("expose"), "EXPOSE differs from PLANWIRE_LISTEN")
    expect(image.data_dir in image.words("volume"), "VOLUME differs from PLANWIRE_DATA_DIR")
    check_variables(image.variables, lambda _: False)

    text, cargo = Path("Dockerfile").read_text(), tomllib.loads(Path("Cargo.toml").read_text())
    tofu = re.findall(r"opentofu=(\S+)", Path("scripts/install-tools").read_text())[0]
    expect(f"ARG TOFU_VERSION={tofu}\n" in text, f"TOFU_VERSION is not {tofu}, which the tests use")
    oldest, rust = cargo["workspace"]["package"]["rust-version"], re.search(r"FROM rust:1\.(\d+)", text)
    expect(rust and int(rust[1]) >= int(oldest.split(".")[1]), f"the build needs Rust {oldest} or later")
    ignored = Path(".dockerignore").read_text().splitlines()
    expect("*" in ignored, ".dockerignore does not begin by leaving everything out")
    for path in ["Cargo.toml", "Cargo.lock", *cargo["package"]["include"], *cargo["workspace"]["members"]]:
        top = path.strip("/").split("/")[0]
        let_in = any(PurePosixPath(line[1:]).match(top) for line in ignored if line.startswith("!"))
        expect(let_in or path.startswith("!"), f".dockerignore leaves out {top}, which Cargo.toml needs")


def compose(parsed: str, loaded: str) -> None:
    image, services = Image(parsed), json.loads(Path(loaded).read_text())["services"]
    for name, service in services.items():
        files = [secret["target"] for secret in service.get("secrets", [])]
        check_variables(service.get("environment", {}), files.__contains__)
        expect("healthcheck" in service, f"{name} has no health check")
    server = services["planwire"]
    expect(all(port["target"] == image.port for port in server["ports"]), f"a port does not lead to {image.port}")
    probed = server.get("healthcheck", {}).get("test", [""])[-1]
    expect(probed.endswith(f":{image.port}/readyz"), f"the health check does not ask :{image.port}/readyz")
    expect(any(it["target"] == image.data_dir for it in server.get("volumes", [])), f"{image.data_dir} is not kept")
    parts = re.findall(r"(\d+)(h|ms|m|s)", server.get("stop_grace_period", ""))
    grace = sum(int(count) * {"h": 3600, "m": 60, "s": 1, "ms": 0}[unit] for count, unit in parts)
    expect(grace > APPLY_SECONDS, "stop_grace_period does not outlast limits.apply_time")


def kubernetes(parsed: str, rendered: str) -> None:
    image, documents = Image(parsed), yaml.safe_load_all(Path(rendered).read_text())
    specs = {document["kind"]: document.get("spec") for document in documents if document}
    service, workload = specs["Service"], specs["StatefulSet"]
    metadata, pod = workload["template"]["metadata"], workload["template"]["spec"]
    (server,) = pod["containers"]
    for selector in service["selector"], workload["selector"]["matchLabels"]:
        expect(selector.items() <= metadata["labels"].items(), f"{selector} does not select the pod")
    ports = [image.port, *(port["name"] for port in server["ports"] if port["containerPort"] == image.port)]
    expect(all(port["targetPort"] in ports for port in service["ports"]), f"the Service does not lead to {image.port}")
    for probe, path in {"startupProbe": "/healthz", "livenessProbe": "/healthz", "readinessProbe": "/readyz"}.items():
        asked = server.get(probe, {}).get("httpGet", {})
        expect(asked.get("path") == path and asked["port"] in ports, f"{probe} does not ask :{image.port}{path}")
    scraped = [metadata["annotations"].get(f"prometheus.io/{key}") for key in ("port", "path")]
    expect(scraped == [str(image.port), "/metrics"], f"Prometheus is not sent to :{image.port}/metrics")
    expect(str(pod["securityContext"].get("runAsUser")) == image.uid, "runAsUser differs from the image's USER")
    grace = pod.get("terminationGracePeriodSeconds", 0)
    expect(grace > APPLY_SECONDS, "terminationGracePeriodSeconds does not outlast limits.apply_time")

    claims = [claim["metadata"]["name"] for claim in workload["volumeClaimTemplates"]]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: mount["name"] for mount in server["volumeMounts"]}
    for name in mounts.values():
        expect(name in claims or name in volumes, f"there is no volume {name}")
    expect(mounts.get(image.data_dir) in claims, f"{image.data_dir} is not kept")
    check_variables(
        {variable["name"]: variable.get("value", "") for variable in server["env"]},
        lambda file: "secret" in volumes.get(mounts.get(str(PurePosixPath(file).parent)), {}),
    )


def unit() -> None:
    lines = re.findall(r"^(\w+)=(.*)$", Path("deploy/planwire.service").read_text(), re.MULTILINE)

    def values(key: str) -> list[str]:
        return [value for name, value in lines if name == key]

    expect(values("KillMode") == ["process"], "without KillMode=process, a restart kills running applies")
    expect(values("User") not in ([], ["root"], ["0"]), "the server would run as root")
    allowed = " ".join(values("SystemCallFilter")).split()
    for call in "landlock_add_rule", "landlock_create_ruleset", "landlock_restrict_self":
        expect(call in allowed, f"SystemCallFilter lacks {call}")
    files = ["%d/" + credential.partition(":")[0] for credential in values("LoadCredential")]
    check_variables(dict(pair.split("=", 1) for pair in values("Environment")), files.__contains__)


if __name__ == "__main__":
    checks: list[Callable[..., None]] = [commands, dockerfile, compose, kubernetes, unit]
    {check.__name__: check for check in checks}[sys.argv[1]](*sys.argv[2:])
    sys.exit("\n".join(f"check-deploy: {sys.argv[1]}: {mistake}" for mistake in mistakes) or None)
