"""The Node, Python and Java packages of any build. Each sitting has its own copies, so that builds can take turns."""

import functools
import shutil
import sys
from pathlib import Path

from harness.builds import Build
from harness.process import Command, output_of
from harness.sitting import Sitting
from harness.tools import ROOT, TOOLS, need_apt, shell

_NODE_PEERS = TOOLS / "bench-node"
_PYTHON = TOOLS / "bench-python/bin/python"
# Built together, the application finds the starter without its being installed anywhere.
_BOTH_PROJECTS = """<project><modelVersion>4.0.0</modelVersion>
  <groupId>io.weirgate</groupId><artifactId>both</artifactId><version>1</version><packaging>pom</packaging>
  <modules><module>../../bindings/java</module><module>../../bench/java</module></modules>
</project>"""


@functools.cache
def install_node() -> None:
    _NODE_PEERS.mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "bench/node/package.json", _NODE_PEERS)
    shell("npm", "install", "--silent", "--prefix", _NODE_PEERS, "--no-package-lock", "--no-audit", "--no-fund")


@functools.cache
def install_python() -> None:
    if not _PYTHON.exists():
        shell(sys.executable, "-m", "venv", _PYTHON.parents[1])
    shell(_PYTHON, "-m", "pip", "install", "-q", "-r", ROOT / "bench/python/requirements.txt")


@functools.cache
def install_java(source: Path = ROOT) -> None:
    """Compiles a tree's starter, and its benchmark's Spring application. The native library is named at each start."""
    need_apt("mvn", "maven")
    projects, jar = [source / "bindings/java", source / "bench/java"], _application_jar(source)
    inputs = [path for project in projects for path in [project / "pom.xml", *(project / "src").rglob("*")]]
    compiled = jar.exists() and _classes(source).exists()
    if compiled and all(path.stat().st_mtime < jar.stat().st_mtime for path in inputs):
        return
    pom = source / "target/bench-java/pom.xml"
    pom.parent.mkdir(parents=True, exist_ok=True)
    pom.write_text(_BOTH_PROJECTS)
    shell("bindings/java/maven", "--file", pom, "package", "-Dmaven.test.skip", "-Denforcer.skip")


def _application_jar(source: Path) -> Path:
    return source / "bench/java/target/bench.jar"


def _classes(source: Path) -> Path:
    return source / "bindings/java/target/classes"


def node(sitting: Sitting, build: Build, script: str) -> Command:
    """Runs a script of bench/node, in which `weirgate` is this build's package."""
    folder = sitting.folder / "node" / build.name
    if not folder.exists():
        shutil.copytree(ROOT / "bench/node", folder, ignore=shutil.ignore_patterns("node_modules"))
        if not (peers := folder.with_name("node_modules")).is_symlink():
            peers.symlink_to(_NODE_PEERS / "node_modules")
        package = folder / "node_modules/weirgate"
        shutil.copytree(build.source / "bindings/node/src", package / "src")
        shutil.copy(build.source / "bindings/node/package.json", package)
        platform = output_of(["node", "-p", "process.platform + '-' + process.arch"]).strip()
        (package / "prebuilds").mkdir()
        shutil.copy(build.program("libweirgate_node.so"), package / f"prebuilds/{platform}.node")
    return ["node", folder / script]


def python(sitting: Sitting, build: Build, module: str) -> Command:
    """Runs a module of bench/python or of a peer, in which `weirgate` is this build's package."""
    folder = sitting.folder / "python" / build.name
    if not folder.exists():
        shutil.copytree(ROOT / "bench/python", folder)
        shutil.copytree(build.source / "bindings/python/src/weirgate", folder / "weirgate")
        shutil.copy(build.program("libweirgate_python.so"), folder / "weirgate/_native.abi3.so")
    return ["env", f"PYTHONPATH={folder}", _PYTHON, "-P", "-m", module]


def _jvm(sitting: Sitting, build: Build) -> Command:
    library = build.program("libweirgate_java.so")
    return ["java", f"-Djava.io.tmpdir={sitting.folder}", f"-Dio.weirgate.library={library}"]


def java_door(sitting: Sitting, build: Build) -> Command:
    folder = sitting.folder / "java"
    if not folder.exists():
        source = ROOT / "bench/java/src/door/Door.java"
        output_of(["javac", "-Xlint:all,-path", "-proc:none", "-cp", _classes(ROOT), "-d", folder, source])
    return [*_jvm(sitting, build), "-cp", f"{_classes(build.source)}:{folder}", "Door"]


def spring(sitting: Sitting, build: Build) -> Command:
    # A first touch of the heap costs more than a limiter does, and would fall on whichever profile ran then.
    heap = ["-Xms256m", "-Xmx256m", "-XX:+AlwaysPreTouch"]
    return [*_jvm(sitting, build), *heap, "-jar", _application_jar(build.source)]
