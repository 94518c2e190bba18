// Gazebo's server, stepped by its parent. Usage: PROGRAM WORLD_FILE GROUND_MODEL
//
// Requests are lines on standard input, and answers are raw doubles on standard output:
//   place X Y Z YAW          nothing
//   drive STEPS LEFT RIGHT   x, y, yaw, the wheels' mean angle, and whether anything was touched
//   scan                     the ranges

#include <netinet/in.h>
#include <unistd.h>

#include <gazebo/gazebo.hh>
#include <gazebo/physics/ContactManager.hh>
#include <gazebo/physics/Joint.hh>
#include <gazebo/physics/Link.hh>
#include <gazebo/physics/Model.hh>
#include <gazebo/physics/MultiRayShape.hh>
#include <gazebo/physics/World.hh>
#include <gazebo/physics/ode/ODEPhysics.hh>
#include <gazebo/sensors/RaySensor.hh>
#include <gazebo/sensors/SensorsIface.hh>
#include <iostream>
#include <limits>
#include <thread>

namespace physics = gazebo::physics;
using Numbers = std::vector<double>;

[[noreturn]] void fail(const std::string &why) {
  std::cerr << why << std::endl;
  _exit(1);
}

// The end of the input is not enough: it goes unseen while the world loads, and a fork may hold the pipe.
void end_with_parent() {
  std::thread([parent = getppid()] {
    while (getppid() == parent) usleep(200000);
    _exit(0);
  }).detach();
}

// The socket stays open, so that the port is given to nobody else. The master may share it.
void reserve_master_port() {
  int holder = socket(AF_INET, SOCK_STREAM, 0), yes = 1;
  sockaddr_in local{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof local;
  auto *address = reinterpret_cast<sockaddr *>(&local);
  if (bind(holder, address, size) || getsockname(holder, address, &size)) fail("There is no free port.");
  setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  setenv("GAZEBO_MASTER_URI", ("http://127.0.0.1:" + std::to_string(ntohs(local.sin_port))).c_str(), 1);
}

class Jackal {
 public:
  Jackal(physics::WorldPtr world, const std::string &ground)
      : world(world),
        engine(boost::dynamic_pointer_cast<physics::ODEPhysics>(world->Physics())),
        robot(world->ModelByName("jackal")),
        ground(world->ModelByName(ground)) {
    if (!engine) fail("The world's physics is not ODE.");
    engine->GetContactManager()->SetNeverDropContacts(true);
    gazebo::sensors::run_once(true);
    auto sensor = std::dynamic_pointer_cast<gazebo::sensors::RaySensor>(gazebo::sensors::get_sensor("laser"));
    if (!sensor) fail("The laser did not load.");
    laser = sensor->LaserShape();
  }

  void place(double x, double y, double z, double yaw) {
    gazebo::runWorld(world, 1);  // readies ODE, and empties the list of moved links that `step` lengthens
    ignition::math::Pose3d start(x, y, z, 0, 0, yaw);
    robot->SetWorldPose(start);
    for (auto &link : robot->GetLinks()) link->SetWorldPose(start * link->InitialRelativePose());
    robot->ResetPhysicsStates();
    for (auto &axle : robot->GetJoints()) {
      axle->Reset();
      axle->SetParam("vel", 0, 0.0);
      // As gazebo_ros_control drives a joint with no gains and no limit: by ODE's motor, at any torque.
      axle->SetParam("fmax", 0, std::numeric_limits<double>::max());
    }
    // The solver starts from its last answer, which belongs to the run before.
    auto warm_start = engine->GetParam("warm_start_factor");
    engine->SetParam("warm_start_factor", 0.0);
    engine->SetSeed(1);
    step();
    engine->SetParam("warm_start_factor", warm_start);
  }

  Numbers drive(int steps, double left, double right) {
    for (auto &axle : robot->GetJoints())
      axle->SetParam("vel", 0, axle->GetName().find("left") != std::string::npos ? left : right);
    bool touched = false;
    auto distant = out_of_reach();
    for (dGeomID shape : distant) dGeomDisable(shape);
    for (int i = 0; i < steps; ++i) {
      step();
      touched = touched || is_touching();
    }
    for (dGeomID shape : distant) dGeomEnable(shape);
    double angle = 0;
    for (auto &axle : robot->GetJoints()) angle += axle->Position(0) / robot->GetJointCount();
    auto pose = robot->WorldPose();
    return {pose.Pos().X(), pose.Pos().Y(), pose.Rot().Yaw(), angle, double(touched)};
  }

  Numbers scan() {
    laser->Update();
    Numbers ranges(laser->RayCount());
    for (size_t i = 0; i < ranges.size(); ++i) ranges[i] = laser->GetRange(i);
    return ranges;
  }

 private:
  // The physics of the world's own step, without the messages and the visit to each static model that take
  // most of its time. So no plugin runs.
  void step() {
    engine->UpdateCollision();
    engine->UpdatePhysics();
    for (auto &link : robot->GetLinks()) link->SetWorldPose(link->DirtyPose(), false);
  }

  // Shapes too far off to be touched within one drive, which is a tick of the controller or a wait at rest.
  std::vector<dGeomID> out_of_reach() const {
    const double reach = 0.75;
    auto at = robot->WorldPose().Pos();
    std::vector<dGeomID> shapes;
    for (int i = 0; i < dSpaceGetNumGeoms(engine->GetSpaceId()); ++i) {
      dGeomID shape = dSpaceGetGeom(engine->GetSpaceId(), i);
      dReal box[6];
      dGeomGetAABB(shape, box);
      if (std::max({box[0] - at.X(), at.X() - box[1], box[2] - at.Y(), at.Y() - box[3]}) > reach)
        shapes.push_back(shape);
    }
    return shapes;
  }

  bool is_touching() const {
    auto *contacts = engine->GetContactManager();
    for (unsigned i = 0; i < contacts->GetContactCount(); ++i) {
      auto *contact = contacts->GetContact(i);
      auto one = contact->collision1->GetModel(), other = contact->collision2->GetModel();
      if ((one == robot && other != ground) || (other == robot && one != ground)) return true;
    }
    return false;
  }

  physics::WorldPtr world;
  physics::ODEPhysicsPtr engine;
  physics::ModelPtr robot, ground;
  physics::MultiRayShapePtr laser;
};

int main(int count, char **arguments) {
  if (count != 3) fail("Give a world file, and the name of its ground.");
  end_with_parent();
  FILE *answers = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Gazebo prints there
  reserve_master_port();
  gazebo::common::Console::SetQuiet(false);
  if (!gazebo::setupServer()) fail("The server did not start.");
  auto world = gazebo::loadWorld(arguments[1]);
  if (!world) fail("The world did not load.");
  Jackal jackal(world, arguments[2]);

  for (std::string request; std::cin >> request;) {
    Numbers answer;
    if (double x, y, z, yaw; request == "place" && std::cin >> x >> y >> z >> yaw)
      jackal.place(x, y, z, yaw);
    else if (double steps, left, right; request == "drive" && std::cin >> steps >> left >> right)
      answer = jackal.drive(steps, left, right);
    else if (request == "scan")
      answer = jackal.scan();
    else
      fail("Bad request: " + request);
    fwrite(answer.data(), sizeof(double), answer.size(), answers);
    fflush(answers);
  }
  _exit(0);  // an orderly shutdown takes seconds
}
