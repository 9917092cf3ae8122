from mia.workflow import costs


# `key` is a hash of everything that determines a study's results. `job` is a hash of the model
# ranges that one training job completes.
wildcard_constraints:
    key=context.key_pattern,
    job="[0-9a-f]+",


# The hooks only affect the terminal.
onstart:
    context.start_display()


onsuccess:
    context.stop_display()


onerror:
    context.stop_display()
