<?xml version="1.0" encoding="UTF-8"?>
<!-- Fetches the jars of the Jakarta Messaging suite into target/. scripts/test-clients runs it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>waypost</groupId>
  <artifactId>jakarta-suite</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <folder>qpid</folder>
    <qpid.version>2.10.0</qpid.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.qpid</groupId>
      <artifactId>qpid-jms-client</artifactId>
      <version>${qpid.version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <version>2.0.17</version>
    </dependency>
  </dependencies>

  <profiles>
    <!-- The other two clients that the context factory builds objects for. -->
    <profile>
      <id>qpid-javax</id>
      <properties>
        <folder>qpid-javax</folder>
        <qpid.version>1.15.0</qpid.version>
      </properties>
    </profile>
    <profile>
      <id>activemq-jakarta</id>
      <properties>
        <folder>activemq-jakarta</folder>
        <excludeGroupIds>org.apache.qpid,io.netty</excludeGroupIds>
      </properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.activemq</groupId>
          <artifactId>activemq-client</artifactId>
          <version>6.3.3</version>
        </dependency>
      </dependencies>
    </profile>
    <!-- The broker that the suite is compared with. -->
    <profile>
      <id>artemis</id>
      <properties>
        <folder>artemis</folder>
      </properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.artemis</groupId>
          <artifactId>artemis-server</artifactId>
          <version>2.57.0</version>
        </dependency>
        <dependency>
          <groupId>org.apache.artemis</groupId>
          <artifactId>artemis-amqp-protocol</artifactId>
          <version>2.57.0</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <defaultGoal>dependency:copy-dependencies</defaultGoal>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <outputDirectory>target/${folder}</outputDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
