import type * as k8s from '@kubernetes/client-node';

/** A Kubernetes object as JSON carries it: the client library's types, with times as RFC 3339 strings. */
export type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

export type ObjectMeta = Wire<k8s.V1ObjectMeta>;
export type Pod = Wire<k8s.V1Pod>;
export type PodSpec = Wire<k8s.V1PodSpec>;
export type Container = Wire<k8s.V1Container>;
export type ContainerStatus = Wire<k8s.V1ContainerStatus>;
export type Namespace = Wire<k8s.V1Namespace>;
export type KubeNode = Wire<k8s.V1Node>;
export type NodeSelectorTerm = Wire<k8s.V1NodeSelectorTerm>;
export type Taint = Wire<k8s.V1Taint>;
export type PersistentVolume = Wire<k8s.V1PersistentVolume>;
export type CsiNode = Wire<k8s.V1CSINode>;
export type DaemonSet = Wire<k8s.V1DaemonSet>;
export type PodAffinityTerm = Wire<k8s.V1PodAffinityTerm>;
export type PreferredNodes = Wire<k8s.V1PreferredSchedulingTerm>;
export type Device = Wire<k8s.V1Device>;
export type ResourceClaimSpec = Wire<k8s.V1ResourceClaimSpec>;
export type ResourceClaim = Wire<k8s.ResourceV1ResourceClaim>;
export type ResourceClaimTemplate = Wire<k8s.V1ResourceClaimTemplate>;
export type ResourceSlice = Wire<k8s.V1ResourceSlice>;
export type DeviceClass = Wire<k8s.V1DeviceClass>;
export type ConfigMap = Wire<k8s.V1ConfigMap>;
export type Secret = Wire<k8s.V1Secret>;
export type Lease = Wire<k8s.V1Lease>;
export type PodDisruptionBudget = Wire<k8s.V1PodDisruptionBudget>;
export type PriorityClass = Wire<k8s.V1PriorityClass>;
export type Job = Wire<k8s.V1Job>;
export type Status = Wire<k8s.V1Status>;
export type LabelSelector = Wire<k8s.V1LabelSelector>;
export type WebhookConfiguration = Wire<k8s.V1ValidatingWebhookConfiguration>;

export interface KubeObject {
  metadata?: ObjectMeta;
}
