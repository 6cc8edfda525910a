version: v2
lint:
  use: [STANDARD]
  except: [SERVICE_SUFFIX]
  ignore: [grpc]
