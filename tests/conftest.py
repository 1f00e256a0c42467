pytest_plugins = ["tests.support.kafka", "tests.support.kubernetes", "tests.support.released"]
