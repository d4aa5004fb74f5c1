from fitsmith.data import Schema


def schema_of(X, types=None):
    return Schema.infer_and_read(X, types)[0]
