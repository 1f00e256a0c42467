pytest_plugins = [
    "tests.support.kafka",
    "tests.support.kafka_acls",
    "tests.support.kubernetes",
    "tests.support.released",
]
