"""The words that `--redact` leaves alone, in lower case."""

# What Kubernetes, etcd, HTTP and Go define. These stay everywhere, even in the name of an object.
IN_NAMES = frozenset(
    """
    api apis io k8s k3s rke2 kube kubernetes system public default core meta internal registry
    apiserver apiservers kubelet kubectl kubeadm scheduler controller manager proxy coredns etcd
    etcd3 etcdserver etcdserverpb kv raft wal mvcc grpc rpc http https tcp json yaml protobuf vnd
    application go golang client linux windows darwin amd64 arm64 format localhost svc cluster local
    log gz txt stdin audit unknown others unpaired call known not side anonymous unauthenticated
    authenticated masters serviceaccount leader election lock node lease readyz livez healthz
    readiness metrics version openapi debug pprof poststarthook ping true false null nil
    get list watch create update patch delete deletecollection post put head options connect apply
    range txn transaction compact status scale exec attach portforward eviction binding finalize
    token approval ephemeralcontainers resize resource namespace name subresource path critical
    apps batch autoscaling policy extensions admission admissionregistration apiextensions
    apiregistration authentication authorization certificates coordination discovery flowcontrol
    networking rbac scheduling storage storagemigration custom external
    apiservices bindings certificatesigningrequests clusterrolebindings clusterroles
    componentstatuses configmaps controllerrevisions controllers cronjobs csidrivers csinodes
    csistoragecapacities customresourcedefinitions daemonsets deployments deviceclasses endpoints
    endpointslices events flowschemas horizontalpodautoscalers ingress ingressclasses ingresses
    ipaddresses jobs leases limitranges localsubjectaccessreviews masterleases minions
    mutatingwebhookconfigurations namespaces networkpolicies nodes persistentvolumeclaims
    persistentvolumes poddisruptionbudgets pods podsecuritypolicies podtemplates priorityclasses
    prioritylevelconfigurations ranges replicasets replicationcontrollers resourceclaims
    resourceclaimtemplates resourcequotas resourceslices rolebindings roles runtimeclasses secrets
    selfsubjectaccessreviews selfsubjectreviews selfsubjectrulesreviews serviceaccounts
    servicecidrs services specs statefulsets storageclasses subjectaccessreviews tokenreviews
    validatingadmissionpolicies validatingadmissionpolicybindings validatingwebhookconfigurations
    volumeattachments volumeattributesclasses
    pod secret configmap deployment replicaset daemonset statefulset cronjob job endpoint
    endpointslice event service garbage collector generic resourcequota root ca crt cert publisher
    timeout limit continue metadata spec exempt workload low high global catch all accounts
    """.split()  # noqa: SIM905
)

# The language of the components' messages. These stay in free text, unless they are part of a name.
IN_PROSE = frozenset(
    """
    a abort aborted about above accept accepted access acquire acquired action active activity add
    added adding additional addr address admit after again against agent aggregated aggregation
    aggregator agreement alarm all allocator allow allowed already also among an and annotation
    another any apf applied applying are as assemble assembled assuming async at atomic attempt
    attempting attempts authenticate authenticator authority authorizer auto availability available
    awaiting back backend backoff bad based be became because been before begin being between block
    body bolt bookmark bookmarks bootstrap broken buffer building bundle busy but by bytes cache
    cached cacher caches called caller calling calls can cancel canceled cancelled candidate cannot
    case cast certificate chan change changed changes changing channel check checked checks cidr
    claim class cleaning close closed closing code commit committed compacted compaction compare
    complete completed condition config configuration configured conflict conn connecting connection
    container content context conversion convert copy could count created creating crd current data
    database date db deadline decode decoding definition defragment defragmenting defragmentation
    delay deleted deleting delta denied deprecated desc detail detected dial dialing did directory
    disabled disconnected disk do does done down download drained due duration during dynamic e each
    elapsed elected empty enabled encode encoding end ended ensure entry eof err error errors
    established etc exceeded execute execution exist existing exists exit exiting expected expired
    failed failing failure fallback falling fatal fdatasync fetch field fifo file filter finish
    finished finisher first flag flow follower following for forbidden forcing found from fs fseats
    fulfilled full garbage gateway gave generation getting given gone goroutine graceful group
    guaranteed handle handler handling handshake has hash have header headers health healthy
    heartbeat held hijacked hook host i id if ignored ignoring in incoming index info informer
    informers init initial initialized initializing initiated inside installed interface interval
    into invalid invoker ip is iseats issue it item items its keep key keys kind killing label large
    last latency later latest left len length less level likely limited line linearizable linearized
    listen listener listening lister listing load loaded loading logger long longer loop lost lower
    made make many map marshal master match max may member memory message method metav1 might min
    missing mod mode modified more ms msg must mutating mutation need needed net network never new
    newer next no nodes none normal now number o object objects observed occurred of off ok old
    older on once one only open operation optimistically option or other out over overloaded owner
    pair panic panicked parse patching path peer pending per periodic permission pipe pl please
    plugin plugins pool port prefix prepared present presumably prevented previous priority probe
    process processing progress protocol provided proxying published query queue queued queues
    queuing quota ran rate rbac re reached read reader reading ready reason received reconcile
    reconciler recorded recursive reflector refresh refused registered rejected release remaining
    remote remove removed removing renew replace replica req request requested requests required
    requeue reset resetting resolve resolving resources resp response restart restarting result
    resync retrieve retrieving retry retrying return returned review revision revisions role route
    rule run running runtime s same scheduled schema scope seconds secure securely see selector self
    send sending sent serialize serializer serve served server serving set setting shared should
    shut shutdown shutting signal since size skip skipped skipping slice slow snapshot so some sort
    source space specified spent src stack stale start started starting state stats step steps still
    stop stopped stopping store stored storing stream string success successful successfully
    succeeded succeeding such support supported sync synced syncing t taken target term terminate
    terminated terminating termination than that the their then there this throttling time timed
    times tls to too took total trace transform transformed transforming transport tree tried try
    trying type uid unable unary unauthorized unavailable unexpected unhandled unhealthy
    unresponsiveness until up updated updates updating uri url usage use used user using valid
    validate validating validation value verb verify versions via volume vote wait waited waiting
    want warn warning was watcher watchers watching watchlist we webhook webhooks were when where
    whether which while whole will with within without work worker workers would write writer
    writing written x509 yet you your
    """.split()  # noqa: SIM905
)
