"""The stated limits on input. Each is well above what a real cluster produces."""

# etcd refuses an object above 1.5 MiB.
MAX_RECORD_BYTES = 4 * 2**20
# What a record adds to an event's data.
ENVELOPE_BYTES = 2048
MAX_EVENT_BYTES = MAX_RECORD_BYTES - ENVELOPE_BYTES
MAX_EVENTS_PER_RECORD = 20_000
# A pod's managedFields reach about 15 levels.
MAX_NESTING = 100

# What we pack into one record. It fits a topic that was made beforehand with Kafka's default of 1 MiB.
BATCH_BYTES = 512 * 2**10
# Our topics' max.message.bytes, unless it is set: enough for a journal entry or a table row made of the largest input.
MAX_MESSAGE_BYTES = 16 * 2**20
# The least that it may be set to, which every managed service allows.
LEAST_MESSAGE_BYTES = 1_000_000
# Events waiting in one sink. Beyond this, senders wait.
MAX_QUEUED_BYTES = 16 * 2**20


def largest_record(max_message_bytes: int) -> int:
    """Of input. What is left over is for its key, its headers and Kafka's framing."""
    return min(MAX_RECORD_BYTES, max_message_bytes - 4096)
