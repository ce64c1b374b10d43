"""TF Serving's batching, after `PadTensor` in its `batching_util.cc`."""


def batched(requests, pad=None):
    """The requests' rows, lengthened with the first element of each request's whole tensor, or with `pad`."""
    batch = {}
    for name in requests[0]:
        tensors = [request[name] for request in requests]
        width = max(len(rows[0]) for rows in tensors)
        batch[name] = [
            row + [rows[0][0] if pad is None else pad] * (width - len(row))
            for rows in tensors
            for row in rows
        ]
    return batch
