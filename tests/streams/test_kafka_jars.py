import fcntl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from deadreckon.schemas.base import BadInput
from deadreckon.streams import kafka_jars


def test_a_missing_or_old_java_is_named_with_what_to_install(tmp_path, monkeypatch):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadInput, match="needs Java 17 or newer, and none was found: install it"):
        kafka_jars.find_java()
    (tmp_path / "java").write_text("#!/bin/sh\necho 'openjdk version \"1.8.0_392\"' >&2\n")
    (tmp_path / "java").chmod(0o755)
    with pytest.raises(BadInput, match="java is Java 8: install it"):
        kafka_jars.find_java()


def test_a_failed_fetch_leaves_nothing_and_concurrent_starts_fetch_once(tmp_path, monkeypatch):
    fetches = []

    def fetch(scratch):
        fetches.append(scratch)
        (scratch / "jars").mkdir()
        (scratch / "jars" / f"{len(fetches)}.jar").touch()
        if len(fetches) == 1:
            raise OSError("the network went away")
        time.sleep(0.1)
        return scratch / "jars"

    monkeypatch.setenv("DEADRECKON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(kafka_jars, "_fetch_with_jgo", fetch)
    with pytest.raises(BadInput, match="cannot fetch Kafka's jars: the network went away"):
        kafka_jars.kafka_jars()

    with ThreadPoolExecutor(3) as pool:
        (folder,) = set(pool.map(lambda _: kafka_jars.kafka_jars(), range(3)))
    assert len(fetches) == 2
    assert list(tmp_path.rglob("*.jar")) == [folder / "2.jar"]


def test_waiting_for_another_fetch_has_a_deadline(tmp_path, monkeypatch):
    monkeypatch.setenv("DEADRECKON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kafka_jars, "_FETCH_WAIT_SECONDS", 0)
    monkeypatch.setattr(kafka_jars, "_fetch", lambda _: pytest.fail("fetched without the lock"))
    with (tmp_path / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(BadInput, match="another process has been fetching Kafka"):
            kafka_jars.kafka_jars()
