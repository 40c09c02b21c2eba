apiVersion: v1
kind: Secret
metadata:
    name: cache
stringData:
    password: ENC[AES256_GCM,data:oUmXHURYgQ==,iv:P8+jvH2IfA7zEkSQz4DBd6xgPo0P0cKUoVwfmZYPGnE=,tag:a7oBfHRWOX1nt8pLb59LVA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSA2K3h2c0JUOGhNeGVYU29P
            dVdPdVRiZTYyai9tNnVMZlZEcnhyVW9OZHlJCjZhdWlWSDBBKzZEVUZIaDU0d05S
            RHU2V085YWwzS3Q1Y1JoaFZxYlZWMzQKLS0tIHEycnc1SGwxOFM5RkV5V2VKSVZG
            YzJSQm5JcWNveXp4cng2M2RyMkJiY0EKxmXM3WoVfDAjoSl/v3TU/z+rl7zCRD+S
            HBvTZX7HAXV4rLC8hGMnsoCMGFRnSnLXvMrg1pCxM+ENAKgN9Z/dMg==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1y3zgncc64t98p5q3q8s8a29ta2xgygsq2u4cr9ar7fkvwze5jc0svq99mv
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2027-01-02T14:50:33Z"
    mac: ENC[AES256_GCM,data:IFP2n7+B+TDJECMUcaKRnXbjnmh7Y2cLEfcWrb3Ej2EYzT+S0yAaAlRA/QscHJXeuWX4+iY6oAredepLus1a6rvKBXH8q7gaEyHPTAWUSOJe+IdqQMSXstv3iGfu8UoYbD+8PvwQ3vWw+wRVejbE2xTRlqp43XOZianF35Ihwdc=,iv:JyED7WpjLVOyCBLtcVKCre915Sn+xJVu+TjVHUytrQc=,tag:22W/tck7Jly2o56EPXKcBw==,type:str]
    version: 3.13.1
