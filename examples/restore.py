"""Deblurs an image on a recon-server, and saves each preview as it arrives.

It requires the package that docs/python.md describes.

python restore.py blurred.jpg sharp.png [--gaussian STD] [--ca ca.pem --token-file token]
"""

import argparse
from pathlib import Path

import recon

parser = argparse.ArgumentParser()
parser.add_argument("input", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--server", default="127.0.0.1:50051")
parser.add_argument("--gaussian", type=float, help="blur std in pixels; default: estimated")
parser.add_argument("--ca", type=Path, help="use TLS and trust this CA certificate")
parser.add_argument("--token-file", type=Path, help="file with a bearer token")
args = parser.parse_args()


def save_preview(update: recon.api.ReconstructResponse) -> None:
    if preview := update.progress.preview_jpeg:
        path = args.output.with_suffix(f".step-{update.progress.step}.jpg")
        path.write_bytes(preview)
        print(f"{path}: {update.progress.estimated_seconds_left:.0f} s left", flush=True)


with recon.Client(args.server, tls_ca=args.ca, token_file=args.token_file) as client:
    _, result = client.deblur(
        args.input,
        gaussian=args.gaussian,
        output=args.output,
        on_progress=save_preview,
        preview_every=1,
    )
print(f"{args.output}: residual {result.residual:.4f}")
