"""Java and Apache Kafka's jars for the local broker.

The jars are resolved once into the user's cache. A file lock lets one process do that while others wait, and the
folder appears by a rename, so an interrupted download leaves nothing that looks complete.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from deadreckon.schemas.base import BadInput

KAFKA_VERSION = "4.4.0"
LEAST_JAVA = 17

_FETCH_WAIT_SECONDS = 1800
# The logging backend's version follows the slf4j-api that Kafka depends on.
_ARTIFACTS = (("org.apache.kafka", "kafka_2.13", KAFKA_VERSION), ("org.slf4j", "slf4j-simple", "1.7.36"))
_INSTALL_JAVA = (
    "install it (Debian, Ubuntu: `sudo apt install default-jre-headless`; Fedora: `sudo dnf install "
    "java-latest-openjdk-headless`; macOS: `brew install --cask temurin`), set JAVA_HOME, "
    "or pass --broker to use a Kafka that is already running"
)


def find_java() -> str:
    """The first Java that is new enough, of JAVA_HOME's and the PATH's."""
    home = os.environ.get("JAVA_HOME")
    candidates = [shutil.which("java", path=f"{home}/bin") if home else None, shutil.which("java")]
    found = "none was found"
    for java in filter(None, candidates):
        version = _java_version(java)
        if version >= LEAST_JAVA:
            return java
        found = f"{java} is Java {version}" if version else f"{java} does not run"
    raise BadInput("", f"the local Kafka needs Java {LEAST_JAVA} or newer, and {found}: {_INSTALL_JAVA}")


def _java_version(java: str) -> int:
    try:
        answer = subprocess.run([java, "-version"], capture_output=True, text=True, timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    # Java 8 calls itself 1.8.
    match = re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)
    return int(match[1]) if match else 0


def kafka_jars() -> Path:
    """The folder that holds every jar the broker needs."""
    cache = Path(os.environ.get("DEADRECKON_CACHE_DIR") or user_cache_path("deadreckon")).absolute()
    jars = cache / f"kafka-{KAFKA_VERSION}"
    if jars.is_dir():
        return jars
    cache.mkdir(parents=True, exist_ok=True)
    with _acquire(FileLock(cache / "kafka.lock")):
        if not jars.is_dir():
            _say(f"Fetching Apache Kafka {KAFKA_VERSION} (about 45 MB, once) into {jars}")
            for leftover in cache.glob("fetching-*"):
                shutil.rmtree(leftover, ignore_errors=True)
            with tempfile.TemporaryDirectory(dir=cache, prefix="fetching-") as scratch:
                _fetch(Path(scratch)).rename(jars)
    return jars


def _acquire(lock: FileLock) -> AbstractContextManager[object]:
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        _say("Waiting for another process that is fetching Kafka...")
    try:
        return lock.acquire(timeout=_FETCH_WAIT_SECONDS)
    except Timeout:
        problem = f"another process has been fetching Kafka for over {_FETCH_WAIT_SECONDS} s; it holds {lock.lock_file}"
        raise BadInput("", problem) from None


def _fetch(scratch: Path) -> Path:
    try:
        return _fetch_with_jgo(scratch)
    except Exception as error:  # jgo raises whatever its HTTP client and XML parser do.
        cause = " ".join(str(error).split())[:200]
    # Maven reads the mirrors and proxies in settings.xml, which jgo does not.
    if maven := shutil.which("mvn"):
        _say(f"jgo failed ({cause}); trying mvn")
        return _fetch_with_maven(maven, scratch)
    raise BadInput("", f"cannot fetch Kafka's jars: {cause}; behind a Maven mirror, install mvn, or pass --broker")


def _fetch_with_jgo(scratch: Path) -> Path:
    from jgo.maven import MavenContext
    from jgo.parse import Coordinate

    # jgo writes downloads in place, so it gets a repository that is thrown away if we are interrupted.
    maven = MavenContext(repo_cache=scratch / "repository")
    wanted = [maven.create_dependency(Coordinate(*artifact, scope="compile")) for artifact in _ARTIFACTS]
    _say("  resolving dependencies")
    direct, indirect = maven.resolver.resolve(wanted)
    artifacts = {str(each.artifact): each.artifact for each in (*direct, *indirect) if each.scope != "test"}
    jars = scratch / "from-jgo"
    jars.mkdir()
    with ThreadPoolExecutor(4) as pool:
        for count, jar in enumerate(pool.map(lambda artifact: artifact.resolve(), artifacts.values()), start=1):
            shutil.copy(jar, jars)
            if count % 10 == 0 or count == len(artifacts):
                _say(f"  {count} of {len(artifacts)} jars")
    return jars


def _fetch_with_maven(maven: str, scratch: Path) -> Path:
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
        for group, name, version in _ARTIFACTS
    )
    (scratch / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>deadreckon</groupId><artifactId>broker</artifactId>"
        f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
    )
    jars = scratch / "from-maven"
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={jars}"]
    done = subprocess.run([maven, "--batch-mode", *goal], cwd=scratch, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = next((line for line in done.stdout.splitlines() if "[ERROR]" in line), done.stderr)
        raise BadInput("", f"cannot fetch Kafka's jars; mvn says: {' '.join(cause.split())[:300]}")
    return jars


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
