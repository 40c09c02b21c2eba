//! The order of kinds.

use crate::model::Kind;

/// Objects are applied in this order, and pruned in the reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Foundation,
    /// Who a pod is, what it may do, and what it mounts.
    Supplies,
    /// The server checks that we may grant a role, so the role comes first.
    Bindings,
    Other,
    Workloads,
    /// A webhook whose pods do not exist yet would refuse all else.
    Admission,
}

pub fn rank(kind: &Kind) -> Rank {
    match (&*kind.group, &*kind.name) {
        ("", "Namespace") | ("apiextensions.k8s.io", _) => Rank::Foundation,
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => Rank::Bindings,
        ("", "Pod" | "ReplicationController") | ("apps" | "batch" | "autoscaling", _) => {
            Rank::Workloads
        }
        (
            ""
            | "rbac.authorization.k8s.io"
            | "storage.k8s.io"
            | "scheduling.k8s.io"
            | "node.k8s.io",
            _,
        ) => Rank::Supplies,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Rank::Admission,
        _ => Rank::Other,
    }
}
