// Package v1 is the Kubernetes API of bide-operator: the CarbonAwareDailyJob
// kind, and the labels and annotations with which Jobs and CronJobs opt in.
//
// +groupName=carbonaware.bide.dev
// +kubebuilder:object:generate=true
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Group is the API group, and the prefix of every label and annotation.
const Group = "carbonaware.bide.dev"

// DailyJobKind is the kind of a CarbonAwareDailyJob.
const DailyJobKind = "CarbonAwareDailyJob"

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &CarbonAwareDailyJob{}, &CarbonAwareDailyJobList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
