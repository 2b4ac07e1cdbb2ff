"""Print the accuracy of the deep-web estimates on simulated webs."""

import argparse
import time

from harness.deep_accuracy import ONE_PHASE, measure
from harness.deep_webs import SIGNS, clustered, thinning


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=750_000, help="hosts in each web")
    parser.add_argument("--runs", type=int, default=1000, help="seeds for each web")
    options = parser.parse_args()
    print(
        "| web | survey | families crawled | bias | RMSE | variance over that with no hints | coverage | width |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for build in (thinning, clustered):
        ways = measure(build(options.hosts), options.runs)
        for way, found in ways.items():
            relative = (
                f"{found.variance / ways[ONE_PHASE].variance:.2f}" if way in (*SIGNS, "host-ip") else ""
            )
            print(
                f"| {build.__name__} | {way} | {found.families:,.0f} | {found.bias:+.1%} | {found.rmse:.1%} "
                f"| {relative} | {found.coverage:.1%} | {found.width:.0%} |",
                flush=True,
            )
    print(f"\n{options.runs} runs a web of {options.hosts:,} hosts, {time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
