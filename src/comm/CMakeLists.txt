option(GPTSMITH_MPI "Train across processes with MPI" ON)

gptsmith_library(comm PUBLIC gptsmith_ops)

if(GPTSMITH_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  target_sources(gptsmith_comm PRIVATE mpi/binding.cpp mpi/mpi_world.cpp)
  target_link_libraries(gptsmith_comm PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})
  target_compile_definitions(gptsmith_comm PRIVATE GPTSMITH_MPI)
endif()
