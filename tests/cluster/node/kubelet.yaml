# The test adds the port.
kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# Only the API server has a certificate from this authority.
authentication:
  x509:
    clientCAFile: /mnt/ca.crt
  webhook:
    enabled: false
authorization:
  mode: AlwaysAllow
# Nothing looks up a name, but kubelet warns about each pod unless it has a server to give it.
clusterDNS: [10.0.0.10]
resolvConf: ""
