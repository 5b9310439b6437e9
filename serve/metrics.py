"""Serve's metrics from every node's exporter, as one page for Prometheus."""

import contextlib
import urllib.request

import ray
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from ray._common.network_utils import build_address
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled


class _Cluster(CollectorRegistry):
    def collect(self) -> list[Metric]:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.addheaders = list(get_auth_headers_if_auth_enabled({}).items())
        families: dict[str, Metric] = {}
        for node in filter(lambda node: node["Alive"], ray.nodes()):
            address = build_address(node["NodeManagerAddress"], node["MetricsExportPort"])
            with contextlib.suppress(OSError), opener.open(f"http://{address}/", timeout=5) as page:
                for family in text_string_to_metric_families(page.read().decode()):
                    if family.name in families:
                        families[family.name].samples += family.samples
                    elif family.name.startswith(("ray_serve_", "ray_gtmn_")):
                        families[family.name] = family
        return list(families.values())


def exposition() -> bytes:
    return generate_latest(_Cluster())
