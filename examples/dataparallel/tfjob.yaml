# Runs this example under Kubeflow's training operator, which sets TF_CONFIG and restarts lost tasks. It is untested.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: dataparallel
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 4
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: tensorflow            # the operator looks for this name
              image: example.com/dataparallel
              args: [-out, /run-data]
              ports: [{name: tfjob-port, containerPort: 2222}]
              volumeMounts: [{name: data, mountPath: /run-data}]
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: dataparallel}   # ReadWriteMany
