#include "server/app/serve.h"

int main(int argc, char** argv) {
  return recon::app::ServerMain(argc, argv, recon::app::LoadModel);
}
