"""The laws of reading, over the whole corpus."""


def structure(graph, interned):
    """A number that two graphs share only if they do the same ops in the same order, however they share values."""
    numbers = {}
    for node in graph.nodes:
        attrs = {key: structure(value, interned) if key == "body" else value for key, value in node.attrs.items()}
        key = (node.op.name, repr(sorted(attrs.items())), *(numbers[arg] for arg in node.args))
        numbers[node] = interned.setdefault(key, len(interned))
    return tuple(numbers[node] for node in (*graph.inputs, *graph.outputs.values()))
