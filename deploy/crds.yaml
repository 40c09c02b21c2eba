---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stacksets.zalando.org
spec:
  group: zalando.org
  names:
    kind: StackSet
    categories:
    - all
    listKind: StackSetList
    plural: stacksets
    singular: stackset
  scope: Namespaced
  versions:
  - name: v1
    additionalPrinterColumns:
    - name: Stacks
      type: integer
      jsonPath: ".status.stacks"
    - name: Ready
      type: integer
      jsonPath: ".status.readyStacks"
    - name: Traffic
      type: integer
      jsonPath: ".status.stacksWithTraffic"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
    schema:
      openAPIV3Schema:
        type: object
        description: A service whose every release is a stack that never changes. It mirrors a file in Git.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: A service's current release, how it is reached, and how its traffic is split.
            properties:
              externalIngress:
                type: object
                description: Another controller routes, by reading status.traffic.
                properties:
                  backendPort:
                    description: A port of the stack's Service, by number or name. Needless where there is only one.
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              extraStacks:
                type: array
                description: More releases that this commit declares.
                items:
                  type: object
                  properties:
                    metadata:
                      type: object
                      description: Annotations for the Stack object.
                      properties:
                        annotations:
                          type: object
                          additionalProperties:
                            type: string
                      x-kubernetes-preserve-unknown-fields: true
                    spec:
                      type: object
                      properties:
                        version:
                          type: string
                          description: The name by which `traffic` knows this release.
                        autoscaler:
                          type: object
                          properties:
                            behavior:
                              type: object
                              description: A Kubernetes HorizontalPodAutoscalerBehavior.
                              x-kubernetes-preserve-unknown-fields: true
                            maxReplicas:
                              type: integer
                            metrics:
                              type: array
                              items:
                                type: object
                                properties:
                                  type:
                                    type: string
                                  average:
                                    description: The target for each pod, for all types but CPU and Memory.
                                    x-kubernetes-preserve-unknown-fields: true
                                  averageUtilization:
                                    type: integer
                                    description: The target for CPU and Memory, in percent of the pod's request.
                                  clusterScalingSchedule:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                    x-kubernetes-preserve-unknown-fields: true
                                  container:
                                    type: string
                                    description: "For CPU and Memory: measure this container alone."
                                  endpoint:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                      key:
                                        type: string
                                      path:
                                        type: string
                                      port:
                                        type: integer
                                    x-kubernetes-preserve-unknown-fields: true
                                  queue:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                      region:
                                        type: string
                                    x-kubernetes-preserve-unknown-fields: true
                                  requestsPerSecond:
                                    type: object
                                    properties:
                                      hostnames:
                                        type: array
                                        items:
                                          type: string
                                        x-kubernetes-list-type: atomic
                                    x-kubernetes-preserve-unknown-fields: true
                                  scalingSchedule:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                    x-kubernetes-preserve-unknown-fields: true
                                  zmon:
                                    type: object
                                    properties:
                                      aggregators:
                                        type: array
                                        items:
                                          type: string
                                        x-kubernetes-list-type: atomic
                                      checkID:
                                        type: string
                                      duration:
                                        type: string
                                      key:
                                        type: string
                                      tags:
                                        type: object
                                        additionalProperties:
                                          type: string
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-list-type: atomic
                            minReplicas:
                              type: integer
                          x-kubernetes-preserve-unknown-fields: true
                        configurationResources:
                          type: array
                          description: Config that is versioned with the stack.
                          items:
                            type: object
                            properties:
                              configMap:
                                type: object
                                description: A ConfigMap, written in place.
                                properties:
                                  name:
                                    type: string
                                  binaryData:
                                    type: object
                                    additionalProperties:
                                      type: string
                                    description: Values in base64.
                                  data:
                                    type: object
                                    additionalProperties:
                                      type: string
                                x-kubernetes-preserve-unknown-fields: true
                              configMapRef:
                                type: object
                                properties:
                                  name:
                                    type: string
                                x-kubernetes-preserve-unknown-fields: true
                              platformCredentialsSet:
                                description: "Not supported: it needs Zalando's internal services."
                                x-kubernetes-preserve-unknown-fields: true
                              secretRef:
                                type: object
                                description: A Secret to copy into the stack, as a ConfigMap is.
                                properties:
                                  name:
                                    type: string
                                x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-list-type: atomic
                        horizontalPodAutoscaler:
                          type: object
                          description: The older spelling of `autoscaler`, with autoscaling/v2beta1 metrics.
                          properties:
                            behavior:
                              type: object
                              description: A Kubernetes HorizontalPodAutoscalerBehavior.
                              x-kubernetes-preserve-unknown-fields: true
                            maxReplicas:
                              type: integer
                            metrics:
                              type: array
                              items:
                                type: object
                                description: An autoscaling/v2beta1 metric.
                                properties:
                                  type:
                                    type: string
                                    description: Resource, ContainerResource, Pods, Object or External.
                                  containerResource:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                      container:
                                        type: string
                                      targetAverageUtilization:
                                        type: integer
                                      targetAverageValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  external:
                                    type: object
                                    properties:
                                      averageValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                      metricName:
                                        type: string
                                      metricSelector:
                                        x-kubernetes-preserve-unknown-fields: true
                                      selector:
                                        x-kubernetes-preserve-unknown-fields: true
                                      target:
                                        description: The described object, for an Object metric.
                                        x-kubernetes-preserve-unknown-fields: true
                                      targetAverageValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                      targetValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  object:
                                    type: object
                                    properties:
                                      averageValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                      metricName:
                                        type: string
                                      metricSelector:
                                        x-kubernetes-preserve-unknown-fields: true
                                      selector:
                                        x-kubernetes-preserve-unknown-fields: true
                                      target:
                                        description: The described object, for an Object metric.
                                        x-kubernetes-preserve-unknown-fields: true
                                      targetAverageValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                      targetValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  pods:
                                    type: object
                                    properties:
                                      averageValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                      metricName:
                                        type: string
                                      metricSelector:
                                        x-kubernetes-preserve-unknown-fields: true
                                      selector:
                                        x-kubernetes-preserve-unknown-fields: true
                                      target:
                                        description: The described object, for an Object metric.
                                        x-kubernetes-preserve-unknown-fields: true
                                      targetAverageValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                      targetValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  resource:
                                    type: object
                                    properties:
                                      name:
                                        type: string
                                      container:
                                        type: string
                                      targetAverageUtilization:
                                        type: integer
                                      targetAverageValue:
                                        description: A Kubernetes Quantity.
                                        x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-list-type: atomic
                            minReplicas:
                              type: integer
                          x-kubernetes-preserve-unknown-fields: true
                        ingress:
                          type: object
                          description: Overrides for this stack's preview Ingress (an older spelling).
                          properties:
                            metadata:
                              type: object
                              properties:
                                annotations:
                                  type: object
                                  additionalProperties:
                                    type: string
                              x-kubernetes-preserve-unknown-fields: true
                            enabled:
                              type: boolean
                              description: False leaves the stack without a preview.
                            hosts:
                              type: array
                              description: Each holds $(STACK_NAME), which becomes <set>-<version>.
                              items:
                                type: string
                              x-kubernetes-list-type: atomic
                          x-kubernetes-preserve-unknown-fields: true
                        minReadySeconds:
                          type: integer
                        podTemplate:
                          type: object
                          description: A Kubernetes PodTemplateSpec.
                          x-kubernetes-preserve-unknown-fields: true
                        replicas:
                          type: integer
                          description: The number of pods (1); with an autoscaler, the number to start with.
                        routegroup:
                          type: object
                          description: Overrides for this stack's preview RouteGroup (an older spelling).
                          properties:
                            metadata:
                              type: object
                              properties:
                                annotations:
                                  type: object
                                  additionalProperties:
                                    type: string
                              x-kubernetes-preserve-unknown-fields: true
                            enabled:
                              type: boolean
                              description: False leaves the stack without a preview.
                            hosts:
                              type: array
                              description: Each holds $(STACK_NAME), which becomes <set>-<version>.
                              items:
                                type: string
                              x-kubernetes-list-type: atomic
                          x-kubernetes-preserve-unknown-fields: true
                        service:
                          type: object
                          properties:
                            metadata:
                              type: object
                              properties:
                                annotations:
                                  type: object
                                  additionalProperties:
                                    type: string
                              x-kubernetes-preserve-unknown-fields: true
                            ports:
                              type: array
                              description: Without it, one port for each port of the containers.
                              items:
                                type: object
                                description: A Kubernetes ServicePort.
                                x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-list-type: atomic
                          x-kubernetes-preserve-unknown-fields: true
                        strategy:
                          type: object
                          description: A Kubernetes DeploymentStrategy.
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-list-type: atomic
              grpcRoute:
                type: object
                description: Hosts and rules to serve through a Gateway API GRPCRoute.
                properties:
                  metadata:
                    type: object
                    properties:
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                        description: Beside the StackSet's own.
                    x-kubernetes-preserve-unknown-fields: true
                  backendPort:
                    description: A port of the stack's Service, by number or name. It may differ from that of other routes.
                    x-kubernetes-preserve-unknown-fields: true
                  hostnames:
                    type: array
                    items:
                      type: string
                    x-kubernetes-list-type: atomic
                  parentRefs:
                    type: array
                    description: The Gateways to attach to. Without it, the one named by --gateway.
                    items:
                      type: object
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        group:
                          type: string
                        port:
                          type: integer
                        sectionName:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-list-type: atomic
                  rules:
                    type: array
                    description: "Rules without backends: stackpull adds them. Without it, one rule for every method."
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        filters:
                          type: array
                          description: As in a GRPCRoute.
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-list-type: atomic
                        matches:
                          type: array
                          description: As in a GRPCRoute.
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-list-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-list-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              httpRoute:
                type: object
                description: Hosts and rules to serve through a Gateway API HTTPRoute.
                properties:
                  metadata:
                    type: object
                    properties:
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                        description: Beside the StackSet's own.
                    x-kubernetes-preserve-unknown-fields: true
                  backendPort:
                    description: A port of the stack's Service, by number or name. Needless where there is only one.
                    x-kubernetes-preserve-unknown-fields: true
                  hostnames:
                    type: array
                    items:
                      type: string
                    x-kubernetes-list-type: atomic
                  parentRefs:
                    type: array
                    description: The Gateways to attach to. Without it, the one named by --gateway.
                    items:
                      type: object
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        group:
                          type: string
                        port:
                          type: integer
                        sectionName:
                          type: string
                      x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-list-type: atomic
                  rules:
                    type: array
                    description: "Rules without backends: stackpull adds them. Without it, one rule for every path."
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        filters:
                          type: array
                          description: As in an HTTPRoute.
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-list-type: atomic
                        matches:
                          type: array
                          description: As in an HTTPRoute.
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-list-type: atomic
                        timeouts:
                          type: object
                          additionalProperties:
                            type: string
                          description: As in an HTTPRoute.
                      x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-list-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              ingress:
                type: object
                description: Hosts to serve, through an Ingress or, with --gateway, an HTTPRoute.
                properties:
                  metadata:
                    type: object
                    properties:
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                        description: Beside the StackSet's own.
                    x-kubernetes-preserve-unknown-fields: true
                  backendPort:
                    description: A port of the stack's Service, by number or name. Needless where there is only one.
                    x-kubernetes-preserve-unknown-fields: true
                  hosts:
                    type: array
                    items:
                      type: string
                    x-kubernetes-list-type: atomic
                  ingressClassName:
                    type: string
                  path:
                    type: string
                  pathType:
                    type: string
                    description: Prefix, Exact or ImplementationSpecific (ImplementationSpecific).
                  tls:
                    type: array
                    items:
                      type: object
                      description: A Kubernetes IngressTLS.
                      x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-list-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              minReadyPercent:
                type: integer
                description: The share of a stack's pods that must be available before it gains traffic (100).
              mirror:
                type: object
                description: Sends copies of requests to a stack, and drops its answers.
                properties:
                  stackName:
                    type: string
                    description: "<set>-<version>, or a stack's full name."
                  percent:
                    type: integer
                    description: The share of requests to copy (100).
                x-kubernetes-preserve-unknown-fields: true
              previewHeader:
                type: string
                description: Requests with this header, set to <set>-<version>, go to that version.
              rollback:
                type: object
                description: Gives an earlier stack all traffic until the template has its fix. `stackpull rollback` writes it.
                properties:
                  earlier:
                    type: array
                    description: The stacks that rollbacks before this one took back. To return to one of them is no fix.
                    items:
                      type: string
                    x-kubernetes-list-type: atomic
                  from:
                    type: string
                    description: The full name of the stack that is taken back.
                  to:
                    type: string
                    description: The full name of the stack that gets all traffic.
                x-kubernetes-preserve-unknown-fields: true
              rollout:
                type: object
                description: How carefully a new stack gets to its committed weight.
                properties:
                  checks:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        failureLimit:
                          type: integer
                          description: How many failed measurements one step tolerates (0).
                        http:
                          type: object
                          description: A request to the new stack's own Service, also before its first traffic.
                          properties:
                            path:
                              type: string
                            port:
                              type: integer
                              description: A port of the stack's Service. Without it, the one that routes use.
                            status:
                              type: integer
                              description: The status to expect (200).
                          x-kubernetes-preserve-unknown-fields: true
                        interval:
                          type: string
                          description: The time between measurements (30s).
                        prometheus:
                          type: object
                          properties:
                            max:
                              type: number
                            min:
                              type: number
                            query:
                              type: string
                              description: An instant query. It may use $stack, $stable, $set and $namespace.
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-list-type: atomic
                  onFailure:
                    type: string
                    description: rollback returns traffic to the last good split; hold leaves it as it is (rollback).
                  progressDeadline:
                    type: string
                    description: How long a step may wait for pods, or for its checks to pass. Without it, for ever.
                  steps:
                    type: array
                    description: Ceilings on a gaining stack's weight, in rising order.
                    items:
                      type: object
                      properties:
                        hold:
                          type: string
                          description: How long the step serves before the next, such as 2m (0).
                        weight:
                          type: number
                          description: In percent.
                      x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-list-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              routegroup:
                type: object
                description: Hosts and routes to serve through a Skipper RouteGroup.
                properties:
                  metadata:
                    type: object
                    properties:
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                        description: Beside the StackSet's own.
                    x-kubernetes-preserve-unknown-fields: true
                  additionalBackends:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                        type:
                          type: string
                          description: service, shunt, loopback, dynamic, lb, network or forward.
                        address:
                          type: string
                        algorithm:
                          type: string
                        endpoints:
                          type: array
                          items:
                            type: string
                          x-kubernetes-list-type: atomic
                        serviceName:
                          type: string
                        servicePort:
                          type: integer
                      x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-list-type: atomic
                  backendPort:
                    description: A port of the stack's Service. Needless where there is only one.
                    x-kubernetes-preserve-unknown-fields: true
                  hosts:
                    type: array
                    items:
                      type: string
                    x-kubernetes-list-type: atomic
                  lbAlgorithm:
                    type: string
                    description: roundRobin, random, consistentHash or powerOfRandomNChoices.
                  routes:
                    type: array
                    items:
                      type: object
                      properties:
                        backends:
                          type: array
                          items:
                            type: object
                            properties:
                              backendName:
                                type: string
                              weight:
                                type: integer
                            x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-list-type: atomic
                        filters:
                          type: array
                          items:
                            type: string
                          x-kubernetes-list-type: atomic
                        methods:
                          type: array
                          items:
                            type: string
                          x-kubernetes-list-type: atomic
                        path:
                          type: string
                        pathRegexp:
                          type: string
                        pathSubtree:
                          type: string
                        predicates:
                          type: array
                          items:
                            type: string
                          x-kubernetes-list-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-list-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              stackLifecycle:
                type: object
                description: How long stacks without traffic are kept.
                properties:
                  limit:
                    type: integer
                    description: How many sleeping stacks are kept (10).
                  scaledownTTLSeconds:
                    type: integer
                    description: How long a stack keeps its pods after it has lost its traffic (300).
                  unusedTTLSeconds:
                    type: integer
                    description: How long a declared stack that has never served keeps its pods (3600).
                  warmLimit:
                    type: integer
                    description: How many replaced stacks keep their pods; the oldest sleeps first (2).
                x-kubernetes-preserve-unknown-fields: true
              stackTemplate:
                type: object
                description: The current release.
                properties:
                  metadata:
                    type: object
                    description: Annotations for the Stack object.
                    properties:
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    type: object
                    properties:
                      version:
                        type: string
                        description: The name by which `traffic` knows this release.
                      autoscaler:
                        type: object
                        properties:
                          behavior:
                            type: object
                            description: A Kubernetes HorizontalPodAutoscalerBehavior.
                            x-kubernetes-preserve-unknown-fields: true
                          maxReplicas:
                            type: integer
                          metrics:
                            type: array
                            items:
                              type: object
                              properties:
                                type:
                                  type: string
                                average:
                                  description: The target for each pod, for all types but CPU and Memory.
                                  x-kubernetes-preserve-unknown-fields: true
                                averageUtilization:
                                  type: integer
                                  description: The target for CPU and Memory, in percent of the pod's request.
                                clusterScalingSchedule:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                  x-kubernetes-preserve-unknown-fields: true
                                container:
                                  type: string
                                  description: "For CPU and Memory: measure this container alone."
                                endpoint:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                    key:
                                      type: string
                                    path:
                                      type: string
                                    port:
                                      type: integer
                                  x-kubernetes-preserve-unknown-fields: true
                                queue:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                    region:
                                      type: string
                                  x-kubernetes-preserve-unknown-fields: true
                                requestsPerSecond:
                                  type: object
                                  properties:
                                    hostnames:
                                      type: array
                                      items:
                                        type: string
                                      x-kubernetes-list-type: atomic
                                  x-kubernetes-preserve-unknown-fields: true
                                scalingSchedule:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                  x-kubernetes-preserve-unknown-fields: true
                                zmon:
                                  type: object
                                  properties:
                                    aggregators:
                                      type: array
                                      items:
                                        type: string
                                      x-kubernetes-list-type: atomic
                                    checkID:
                                      type: string
                                    duration:
                                      type: string
                                    key:
                                      type: string
                                    tags:
                                      type: object
                                      additionalProperties:
                                        type: string
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-list-type: atomic
                          minReplicas:
                            type: integer
                        x-kubernetes-preserve-unknown-fields: true
                      configurationResources:
                        type: array
                        description: Config that is versioned with the stack.
                        items:
                          type: object
                          properties:
                            configMap:
                              type: object
                              description: A ConfigMap, written in place.
                              properties:
                                name:
                                  type: string
                                binaryData:
                                  type: object
                                  additionalProperties:
                                    type: string
                                  description: Values in base64.
                                data:
                                  type: object
                                  additionalProperties:
                                    type: string
                              x-kubernetes-preserve-unknown-fields: true
                            configMapRef:
                              type: object
                              properties:
                                name:
                                  type: string
                              x-kubernetes-preserve-unknown-fields: true
                            platformCredentialsSet:
                              description: "Not supported: it needs Zalando's internal services."
                              x-kubernetes-preserve-unknown-fields: true
                            secretRef:
                              type: object
                              description: A Secret to copy into the stack, as a ConfigMap is.
                              properties:
                                name:
                                  type: string
                              x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-list-type: atomic
                      horizontalPodAutoscaler:
                        type: object
                        description: The older spelling of `autoscaler`, with autoscaling/v2beta1 metrics.
                        properties:
                          behavior:
                            type: object
                            description: A Kubernetes HorizontalPodAutoscalerBehavior.
                            x-kubernetes-preserve-unknown-fields: true
                          maxReplicas:
                            type: integer
                          metrics:
                            type: array
                            items:
                              type: object
                              description: An autoscaling/v2beta1 metric.
                              properties:
                                type:
                                  type: string
                                  description: Resource, ContainerResource, Pods, Object or External.
                                containerResource:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                    container:
                                      type: string
                                    targetAverageUtilization:
                                      type: integer
                                    targetAverageValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                                external:
                                  type: object
                                  properties:
                                    averageValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                    metricName:
                                      type: string
                                    metricSelector:
                                      x-kubernetes-preserve-unknown-fields: true
                                    selector:
                                      x-kubernetes-preserve-unknown-fields: true
                                    target:
                                      description: The described object, for an Object metric.
                                      x-kubernetes-preserve-unknown-fields: true
                                    targetAverageValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                    targetValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                                object:
                                  type: object
                                  properties:
                                    averageValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                    metricName:
                                      type: string
                                    metricSelector:
                                      x-kubernetes-preserve-unknown-fields: true
                                    selector:
                                      x-kubernetes-preserve-unknown-fields: true
                                    target:
                                      description: The described object, for an Object metric.
                                      x-kubernetes-preserve-unknown-fields: true
                                    targetAverageValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                    targetValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                                pods:
                                  type: object
                                  properties:
                                    averageValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                    metricName:
                                      type: string
                                    metricSelector:
                                      x-kubernetes-preserve-unknown-fields: true
                                    selector:
                                      x-kubernetes-preserve-unknown-fields: true
                                    target:
                                      description: The described object, for an Object metric.
                                      x-kubernetes-preserve-unknown-fields: true
                                    targetAverageValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                    targetValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                                resource:
                                  type: object
                                  properties:
                                    name:
                                      type: string
                                    container:
                                      type: string
                                    targetAverageUtilization:
                                      type: integer
                                    targetAverageValue:
                                      description: A Kubernetes Quantity.
                                      x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-list-type: atomic
                          minReplicas:
                            type: integer
                        x-kubernetes-preserve-unknown-fields: true
                      ingress:
                        type: object
                        description: Overrides for this stack's preview Ingress (an older spelling).
                        properties:
                          metadata:
                            type: object
                            properties:
                              annotations:
                                type: object
                                additionalProperties:
                                  type: string
                            x-kubernetes-preserve-unknown-fields: true
                          enabled:
                            type: boolean
                            description: False leaves the stack without a preview.
                          hosts:
                            type: array
                            description: Each holds $(STACK_NAME), which becomes <set>-<version>.
                            items:
                              type: string
                            x-kubernetes-list-type: atomic
                        x-kubernetes-preserve-unknown-fields: true
                      minReadySeconds:
                        type: integer
                      podTemplate:
                        type: object
                        description: A Kubernetes PodTemplateSpec.
                        x-kubernetes-preserve-unknown-fields: true
                      replicas:
                        type: integer
                        description: The number of pods (1); with an autoscaler, the number to start with.
                      routegroup:
                        type: object
                        description: Overrides for this stack's preview RouteGroup (an older spelling).
                        properties:
                          metadata:
                            type: object
                            properties:
                              annotations:
                                type: object
                                additionalProperties:
                                  type: string
                            x-kubernetes-preserve-unknown-fields: true
                          enabled:
                            type: boolean
                            description: False leaves the stack without a preview.
                          hosts:
                            type: array
                            description: Each holds $(STACK_NAME), which becomes <set>-<version>.
                            items:
                              type: string
                            x-kubernetes-list-type: atomic
                        x-kubernetes-preserve-unknown-fields: true
                      service:
                        type: object
                        properties:
                          metadata:
                            type: object
                            properties:
                              annotations:
                                type: object
                                additionalProperties:
                                  type: string
                            x-kubernetes-preserve-unknown-fields: true
                          ports:
                            type: array
                            description: Without it, one port for each port of the containers.
                            items:
                              type: object
                              description: A Kubernetes ServicePort.
                              x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-list-type: atomic
                        x-kubernetes-preserve-unknown-fields: true
                      strategy:
                        type: object
                        description: A Kubernetes DeploymentStrategy.
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              traffic:
                type: array
                description: The split between versions. Without it, the current template gets all traffic.
                items:
                  type: object
                  properties:
                    stackName:
                      type: string
                      description: "<set>-<version> for that version's newest revision, or a stack's full name."
                    commit:
                      type: string
                      description: Takes the version as it was at this commit.
                    maxReplicas:
                      type: integer
                      description: Replaces the maximum of the stack's autoscaler.
                    minReplicas:
                      type: integer
                      description: Replaces the minimum of the stack's autoscaler.
                    replicas:
                      type: integer
                      description: Replaces the stack's own replicas.
                    weight:
                      type: number
                      description: Relative to the other weights.
                  x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-list-type: atomic
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            description: The stacks, the traffic that they have now, and conditions.
            x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stacks.zalando.org
spec:
  group: zalando.org
  names:
    kind: Stack
    categories:
    - all
    listKind: StackList
    plural: stacks
    singular: stack
  scope: Namespaced
  versions:
  - name: v1
    additionalPrinterColumns:
    - name: Desired
      type: integer
      jsonPath: ".status.desiredReplicas"
    - name: Current
      type: integer
      jsonPath: ".status.replicas"
    - name: Up-To-Date
      type: integer
      jsonPath: ".status.updatedReplicas"
    - name: Ready
      type: integer
      jsonPath: ".status.readyReplicas"
    - name: Traffic
      type: number
      jsonPath: ".status.actualTrafficWeight"
    - name: No-Traffic-Since
      type: date
      jsonPath: ".status.noTrafficSince"
    - name: Age
      type: date
      jsonPath: ".metadata.creationTimestamp"
    schema:
      openAPIV3Schema:
        type: object
        description: One release of a StackSet, with its own Deployment, Service and config.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: "The release: its pod template, Service, autoscaler and config."
            properties:
              replicas:
                type: integer
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            description: The stack's pods, its share of traffic, and conditions.
            properties:
              labelSelector:
                type: string
              replicas:
                type: integer
            x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: ".status.labelSelector"
        specReplicasPath: ".spec.replicas"
        statusReplicasPath: ".status.replicas"
      status: {}
