"""A user of the real API server, whose rights a test grants and withdraws."""

import json
import secrets

from tests.support.programs import eventually

_RBAC = "/apis/rbac.authorization.k8s.io/v1"


class LimitedUser:
    """Its kubeconfig impersonates it. It starts with no rights."""

    def __init__(self, plane):
        self._plane, self.name = plane, f"user-{secrets.token_hex(4)}"
        self.kubeconfig = plane.write_kubeconfig(self.name, plane.token)
        config = json.loads(self.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = self.name
        self.kubeconfig.write_text(json.dumps(config))

    def grant(self, rights, namespace=""):
        """Returns, once they are in force, a function that withdraws them."""
        rights, name = list(rights), f"{self.name}-{secrets.token_hex(4)}"
        kind, scope = ("Role", f"{_RBAC}/namespaces/{namespace}") if namespace else ("ClusterRole", _RBAC)
        rules = [
            {"apiGroups": [r.group], "resources": [f"{r.plural}/{r.subresource}".rstrip("/")], "verbs": [r.verb]}
            for r in rights
        ]
        binding = {"roleRef": {"kind": kind, "name": name}, "subjects": [{"kind": "User", "name": self.name}]}
        self._plane.call("POST", f"{scope}/{kind.lower()}s", {"metadata": {"name": name}, "rules": rules})
        self._plane.call("POST", f"{scope}/{kind.lower()}bindings", {"metadata": {"name": name}, **binding})
        eventually(lambda: all(self.may(each, namespace) for each in rights), "the grant")

        def withdraw():
            self._plane.call("DELETE", f"{scope}/{kind.lower()}bindings/{name}")
            eventually(lambda: not any(self.may(each, namespace) for each in rights), "the withdrawal")

        return withdraw

    def may(self, right, namespace=""):
        asked = {"group": right.group, "resource": right.plural, "subresource": right.subresource, "verb": right.verb}
        review = {"spec": {"user": self.name, "resourceAttributes": {**asked, "namespace": namespace}}}
        return self._plane.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
            "allowed"
        ]
